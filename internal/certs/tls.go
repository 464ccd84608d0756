package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
)

// ErrWrongCA is returned when a server does not belong to the token's cluster.
var ErrWrongCA = errors.New("the server's CA does not match the join token; use a token from this cluster")

// ClientConfig trusts the servers of the cluster with this CA, at any address.
func ClientConfig(ca *x509.Certificate) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	return &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: roots, ServerName: ServerName}
}

// PinnedConfig is ClientConfig for someone who has only the CA's fingerprint.
// Servers send the CA after their own certificate. It also trusts that CA's successors.
func PinnedConfig(fingerprint string) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		ServerName:         ServerName,
		InsecureSkipVerify: true, // VerifyConnection checks the chain against the pinned CA.
		VerifyConnection:   func(cs tls.ConnectionState) error { return verifyPinned(fingerprint, cs.PeerCertificates) },
	}
}
