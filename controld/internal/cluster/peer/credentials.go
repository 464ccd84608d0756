package peer

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"sync"
	"time"

	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/internal/certs"
)

// Credentials holds a server's certificate. Every server can sign for the
// cluster, so it issues its own, in memory: one that was off for a year starts
// with a fresh certificate, and a running one renews without asking anybody.
type Credentials struct {
	dir   *datadir.Dir
	life  time.Duration
	hosts []string

	mu      sync.Mutex
	current *tls.Certificate
	// It serves until renewAt, or until the data folder has another trust.
	trust   *datadir.Trust
	renewAt time.Time
}

// NewCredentials issues certificates of the given life that also name hosts.
func NewCredentials(dir *datadir.Dir, life time.Duration, hosts ...string) *Credentials {
	return &Credentials{dir: dir, life: life, hosts: hosts}
}

// Certificate returns a certificate that is in the first half of its life.
func (c *Credentials) Certificate() (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	trust, now := c.dir.Trust(), time.Now()
	if trust == c.trust && now.Round(0).Before(c.renewAt) {
		return c.current, nil
	}
	key, err := certs.NewKey()
	if err != nil {
		return nil, err
	}
	id := certs.Identity{Role: certs.RoleServer, ID: c.dir.Identity.ID, Lineage: c.dir.Identity.Lineage}
	der, err := trust.CA.Issue(id, key.Public(), now, c.life, c.hosts...)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	chain, err := trust.Chain(now)
	if err != nil {
		return nil, err
	}
	c.current, c.trust, c.renewAt = &tls.Certificate{Certificate: append([][]byte{der}, chain...), PrivateKey: key, Leaf: leaf}, trust, certs.RenewAt(leaf)
	if fresh := now.Add(time.Minute); trust.Next != nil && fresh.Before(c.renewAt) { // A client whose clock is ahead needs most of the bridge's life.
		c.renewAt = fresh
	}
	return c.current, nil
}

// ServerConfig is for a listener. With RequestClientCert, the listener's owner
// judges the certificate, so that it can say why it refuses one.
func (c *Credentials) ServerConfig(auth tls.ClientAuthType, protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ClientAuth: auth, NextProtos: protocols, SessionTicketsDisabled: true,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.Certificate() },
	}
}

// ClientConfig is for calling another server.
func (c *Credentials) ClientConfig() *tls.Config {
	trust := c.dir.Trust()
	config := certs.ClientConfig(trust.CA.Cert)
	config.RootCAs = trust.Roots()
	config.VerifyConnection = func(cs tls.ConnectionState) error {
		if !trust.Accepts(trust.Issuer(cs.PeerCertificates[0])) { // Servers need no bridge, which outlasts the old CA.
			return errors.New("its certificate is from a retired CA")
		}
		return nil
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.Certificate() }
	return config
}
