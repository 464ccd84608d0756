package certs

import (
	"crypto/x509"
	"testing"
	"time"
)

func TestOnlyAnEndorsedCAIsFollowed(t *testing.T) {
	now := time.Now()
	parse := func(der []byte, err error) *x509.Certificate {
		cert, parseErr := x509.ParseCertificate(der)
		if err != nil || parseErr != nil {
			t.Fatal(err, parseErr)
		}
		return cert
	}
	build := func(maker func(string, time.Time) ([]byte, []byte, error)) *CA {
		cert, key, _ := maker("c", now)
		ca, err := ParseCA(cert, key)
		if err != nil {
			t.Fatal(err)
		}
		return ca
	}
	first, second, third, stranger := build(NewCA), build(NewSuccessor), build(NewSuccessor), build(NewCA)
	leaf := func(ca *CA, role Role) *x509.Certificate {
		return parse(ca.Issue(Identity{Role: role, ID: "x"}, stranger.key.Public(), now, time.Hour))
	}
	vouch := func(by, of *CA, life time.Duration) *x509.Certificate {
		return parse(by.Endorse(of.Cert, now, now.Add(life)))
	}
	type chain = []*x509.Certificate
	for name, c := range map[string]struct {
		root  *CA
		chain chain
		want  bool
	}{
		"two steps on":           {first, chain{leaf(third, RoleServer), vouch(first, second, time.Hour), vouch(second, third, time.Hour)}, true},
		"over the bridge":        {second, chain{leaf(first, RoleServer), vouch(second, first, time.Hour)}, true},
		"a step is missing":      {first, chain{leaf(third, RoleServer), second.Cert, vouch(second, third, time.Hour), third.Cert}, false},
		"the bridge has lapsed":  {second, chain{leaf(first, RoleServer), vouch(second, first, -time.Minute), first.Cert}, false},
		"backwards":              {second, chain{leaf(first, RoleServer), first.Cert, vouch(first, second, time.Hour)}, false},
		"a stranger's word":      {first, chain{leaf(second, RoleServer), stranger.Cert, vouch(stranger, second, time.Hour), first.Cert}, false},
		"an agent's key as a CA": {first, chain{leaf(stranger, RoleServer), leaf(first, RoleAgent), first.Cert}, false},
		"an agent as a server":   {first, chain{leaf(second, RoleAgent), vouch(first, second, time.Hour)}, false},
	} {
		_, err := verifyServer(ClientConfig(c.root.Cert).RootCAs, ServerName, c.chain)
		pinned := verifyPinned(Fingerprint(c.root.Cert.Raw), append(c.chain, c.root.Cert))
		if (err == nil) != c.want || (pinned == nil) != c.want {
			t.Errorf("%s: %v, and pinned %v", name, err, pinned)
		}
	}
}
