package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newCA(t *testing.T) *CA {
	cert, key, err := NewCA("test", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return must(ParseCA(cert, key))
}

func issue(ca *CA, role Role, now time.Time) *x509.Certificate {
	return must(x509.ParseCertificate(must(ca.Issue(Identity{Role: role, ID: "id"}, must(NewKey()).Public(), now, 10*time.Hour))))
}

func TestACertificateNamesItsHolderAndRenewsAtHalfItsLife(t *testing.T) {
	ca, issued := newCA(t), time.Unix(1_000_000_000, 0)
	cert := issue(ca, RoleAgent, issued)
	if id := IdentityOf(cert); id != (Identity{Role: RoleAgent, ID: "id"}) {
		t.Errorf("it names %+v", id)
	}
	if got := RenewAt(cert).Sub(issued); got != 5*time.Hour {
		t.Errorf("renews after %s", got)
	}
}

func TestAPinTrustsOnlyThatClustersServers(t *testing.T) {
	ca, other := newCA(t), newCA(t)
	verify := func(chain ...*x509.Certificate) error {
		return PinnedConfig(Fingerprint(ca.Cert.Raw)).VerifyConnection(tls.ConnectionState{PeerCertificates: chain})
	}
	stranger := issue(other, RoleServer, time.Now())
	if err := verify(issue(ca, RoleServer, time.Now()), ca.Cert); err != nil {
		t.Error(err)
	}
	if err := verify(stranger, other.Cert); !errors.Is(err, ErrWrongCA) {
		t.Errorf("got %v", err)
	}
	if verify(stranger, ca.Cert) == nil || verify(issue(ca, RoleAgent, time.Now()), ca.Cert) == nil {
		t.Error("trusted someone who only showed the CA")
	}
}

var sample = Token{Role: RoleAgent, Endpoints: []string{"192.0.2.1:7441"}, CA: "ab", ID: "uid", Secret: "s"}

func TestTokensAsPeopleSaveThem(t *testing.T) {
	word := sample.Encode()
	for _, file := range []string{word, "\ufeff# join\r\n\r\n" + JoinVariable + "=" + word + " \r\n"} {
		if got, err := ParseToken([]byte(file), RoleAgent); err != nil || !reflect.DeepEqual(got, sample) {
			t.Errorf("%q: %+v, %v", file, got, err)
		}
	}
	for file, want := range map[string]string{"": "is empty", word + "\n" + word: "several lines", word[:40]: "cut short", "x": "not a join token", word: "role"} {
		if _, err := ParseToken([]byte(file), RoleServer); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", file, err)
		}
	}
}

func FuzzParseToken(f *testing.F) {
	f.Add([]byte(sample.Encode()))
	f.Fuzz(func(t *testing.T, file []byte) {
		if token, err := ParseToken(file, RoleAgent); err == nil {
			if again, err := ParseToken([]byte(token.Encode()), RoleAgent); err != nil || !reflect.DeepEqual(again, token) {
				t.Errorf("%+v became %+v, %v", token, again, err)
			}
		}
	})
}
