package datadir

import (
	"crypto/x509"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/certs"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Trusting returns the identity with the CAs that a state has. Rotation may be nil.
func (id Identity) Trusting(c *state.Cluster, rotation *state.Rotation) Identity {
	id = Identity{ID: id.ID, Lineage: id.Lineage, CACert: c.CACert, CAKey: c.CAKey, Succession: c.Succession}
	if r := rotation; r != nil && r.Status.Of == v1.RotatedCA && r.Status.Phase != v1.RotationRetire {
		id.Phase, id.NextCert, id.NextKey = r.Status.Phase, r.NextCert, r.NextKey
	}
	return id
}

// Trust is an Identity, ready for use. It never changes; a rotation replaces it.
type Trust struct {
	Identity Identity
	// CA signs this server's certificate. Next is its successor, until they switch.
	CA, Next *certs.CA
	// accepted sign for servers and agents now. Former once did.
	accepted, former []*x509.Certificate
}

func newTrust(id Identity) (t *Trust, err error) {
	t = &Trust{Identity: id}
	if t.CA, err = certs.ParseCA(id.CACert, id.CAKey); err != nil {
		return nil, err
	}
	if t.accepted = append(t.accepted, t.CA.Cert); id.NextCert != nil {
		if t.Next, err = certs.ParseCA(id.NextCert, id.NextKey); err != nil {
			return nil, err
		}
		t.accepted = append(t.accepted, t.Next.Cert)
	}
	for _, s := range id.Succession {
		cert, err := x509.ParseCertificate(s.Former)
		if err != nil {
			return nil, err
		}
		t.former = append(t.former, cert)
	}
	if id.Phase == v1.RotationSwitch { // Another server may not have switched yet.
		t.accepted = append(t.accepted, t.former[len(t.former)-1])
	}
	return t, nil
}

// Trust returns the CAs as they are now.
func (d *Dir) Trust() *Trust { return d.trust.Load() }

// Follow stores the CAs that a state has, and then puts them to use.
func (d *Dir) Follow(r state.Reader) error {
	id := d.Identity.Trusting(state.ClusterOf(r), state.Rotating(r))
	if reflect.DeepEqual(id, d.Trust().Identity) {
		return nil
	}
	return d.saveIdentity(id)
}

// Roots returns the CAs that are accepted.
func (t *Trust) Roots() *x509.CertPool {
	roots := x509.NewCertPool()
	for _, ca := range t.accepted {
		roots.AddCert(ca)
	}
	return roots
}

// Issuer returns the CA, present or former, that signed a certificate, or nil.
func (t *Trust) Issuer(cert *x509.Certificate) *x509.Certificate {
	for _, ca := range slices.Concat(t.accepted, t.former) {
		if slices.Equal(cert.RawIssuer, ca.RawSubject) && cert.CheckSignatureFrom(ca) == nil {
			return ca
		}
	}
	return nil
}

// Verify returns the identity in a certificate of this cluster's, and its issuer,
// which may be retired. It leaves that and expiry to the caller.
func (t *Trust) Verify(cert *x509.Certificate, role certs.Role) (certs.Identity, *x509.Certificate, error) {
	id, issuer := certs.IdentityOf(cert), t.Issuer(cert)
	if issuer == nil {
		return certs.Identity{}, nil, errors.New("the certificate is from another cluster")
	} else if id.Role != role {
		return certs.Identity{}, nil, fmt.Errorf("the certificate does not have the %s role", role)
	}
	return id, issuer, nil
}

// Accepts reports whether an issuer's word still counts.
func (t *Trust) Accepts(issuer *x509.Certificate) bool {
	return issuer != nil && slices.ContainsFunc(t.accepted, issuer.Equal)
}

// ForAgents returns the CA that should sign for an agent, whose present certificate
// has this issuer, or nil. An agent that has moved to the next CA is never sent back.
func (t *Trust) ForAgents(issuer *x509.Certificate) *certs.CA {
	if t.Next != nil && (t.Identity.Phase == v1.RotationMove || t.Next.Cert.Equal(issuer)) {
		return t.Next
	}
	return t.CA
}

// bridgeLife is how long the old CA can pass for the new one, after the last server has stopped using it.
const bridgeLife = time.Hour

// Chain returns what follows a server's own certificate. It has the CA, for callers that know only its fingerprint.
func (t *Trust) Chain(now time.Time) (chain [][]byte, err error) {
	for _, s := range t.Identity.Succession {
		chain = append(chain, s.Former, s.Endorsement)
	}
	if t.Next != nil {
		bridge, err := t.Next.Endorse(t.CA.Cert, now, now.Add(bridgeLife))
		if err != nil {
			return nil, err
		}
		chain = append(chain, bridge, t.Next.Cert.Raw)
	}
	return append(chain, t.CA.Cert.Raw), nil
}
