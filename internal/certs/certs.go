// Package certs owns the cluster's identities: its CA, the certificates of
// servers and agents, and the join tokens that lead to them.
//
// A certificate names a role and an id, never an address that matters to
// Skein, so servers can move without new trust.
package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"fmt"
	"net"
	"time"
)

// ServerName is in every server's certificate and in no other.
const ServerName = "skein-controld"

// Role is the kind of holder that a certificate names.
type Role string

// The roles.
const (
	RoleServer Role = "server"
	RoleAgent  Role = "agent"
)

// Identity is who a certificate speaks for.
type Identity struct {
	Role Role
	// ID is a server's id or a machine's uid.
	ID string
	// Lineage tells the servers of a restored or recovered cluster from earlier ones.
	Lineage string
}

// IdentityOf reads a certificate's identity. It verifies nothing.
func IdentityOf(cert *x509.Certificate) Identity {
	id := Identity{ID: cert.Subject.CommonName, Lineage: cert.Subject.SerialNumber}
	if units := cert.Subject.OrganizationalUnit; len(units) == 1 {
		id.Role = Role(units[0])
	}
	return id
}

// Fingerprint is the SHA-256 of a DER certificate or public key, in hex.
func Fingerprint(der []byte) string {
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:])
}

// NewKey makes a private key.
func NewKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// clockSlack backdates certificates for hosts whose clocks are behind.
const clockSlack = time.Hour

// caLife is long because every credential in the fleet is pinned to the CA.
const caLife = 30 * 365 * 24 * time.Hour

// CA signs the cluster's certificates.
type CA struct {
	Cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewCA makes a CA and returns its certificate and key in DER form.
func NewCA(clusterID string, now time.Time) (certDER, keyDER []byte, err error) {
	return makeCA("Skein cluster "+clusterID, 0, now)
}

func makeCA(name string, intermediates int, now time.Time) (certDER, keyDER []byte, err error) {
	key, err := NewKey()
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: now.Add(-clockSlack), NotAfter: now.Add(caLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLen: intermediates, MaxPathLenZero: intermediates == 0,
		KeyUsage: x509.KeyUsageCertSign,
	}
	if certDER, err = x509.CreateCertificate(rand.Reader, template, template, key.Public(), key); err != nil {
		return nil, nil, err
	}
	keyDER, err = x509.MarshalECPrivateKey(key)
	return certDER, keyDER, err
}

// ParseCA reads what NewCA returned.
func ParseCA(certDER, keyDER []byte) (*CA, error) {
	cert, err := x509.ParseCertificate(certDER)
	if err != nil {
		return nil, fmt.Errorf("CA certificate: %w", err)
	}
	key, err := x509.ParseECPrivateKey(keyDER)
	if err != nil {
		return nil, fmt.Errorf("CA key: %w", err)
	}
	return &CA{Cert: cert, key: key}, nil
}

// Issue returns a DER certificate. A server's also names hosts, for clients
// that check the address they dialled.
func (ca *CA) Issue(id Identity, key crypto.PublicKey, now time.Time, life time.Duration, hosts ...string) ([]byte, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: id.ID, OrganizationalUnit: []string{string(id.Role)}, SerialNumber: id.Lineage},
		NotBefore: now.Add(-clockSlack), NotAfter: now.Add(life),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if id.Role == RoleServer {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
		template.DNSNames = []string{ServerName}
		for _, h := range hosts {
			if ip := net.ParseIP(h); ip != nil {
				template.IPAddresses = append(template.IPAddresses, ip)
			} else {
				template.DNSNames = append(template.DNSNames, h)
			}
		}
	}
	return x509.CreateCertificate(rand.Reader, template, ca.Cert, key, ca.key)
}

// RenewAt is when half of a certificate's life has passed.
func RenewAt(cert *x509.Certificate) time.Time {
	issued := cert.NotBefore.Add(clockSlack)
	return issued.Add(cert.NotAfter.Sub(issued) / 2)
}
