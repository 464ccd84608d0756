package certs

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"time"
)

// A CA is replaced without anyone's having to trust a stranger. The old one
// endorses its successor for good, and servers send that endorsement, so a holder
// of the old certificate can follow. While both are in use, the successor also
// endorses the old one, briefly. That is an ordinary chain, which any TLS client accepts.

// NewSuccessor is NewCA for a CA that replaces another.
func NewSuccessor(clusterID string, now time.Time) (certDER, keyDER []byte, err error) {
	// OpenSSL would take an endorsement between two CAs of one name for a root.
	return makeCA("Skein cluster "+clusterID+" "+rand.Text()[:8], 1, now)
}

// Endorse returns a DER certificate by which ca vouches for another CA.
func (ca *CA) Endorse(other *x509.Certificate, now, until time.Time) ([]byte, error) {
	return x509.CreateCertificate(rand.Reader, &x509.Certificate{
		RawSubject: other.RawSubject, SubjectKeyId: other.SubjectKeyId, NotBefore: now.Add(-clockSlack), NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, ca.Cert, other.PublicKey, ca.key)
}

// maxChain bounds the work that a stranger's chain can cause.
const maxChain = 24

// verifyServer accepts a server of the roots, or of a CA that they have endorsed, at any remove.
func verifyServer(roots *x509.CertPool, name string, chain []*x509.Certificate) (followed bool, err error) {
	if len(chain) == 0 || len(chain) > maxChain {
		return false, errors.New("the server sent no usable chain of certificates")
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), DNSName: name}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	if _, err = chain[0].Verify(options); err == nil {
		return false, nil
	}
	// A CA's limit on the length of paths would forbid these, so each is taken as a root in its turn.
	options.Roots = roots.Clone()
	for _, cert := range chain[1:] { // They come oldest first.
		if _, err := cert.Verify(x509.VerifyOptions{Roots: options.Roots}); err == nil && cert.IsCA {
			options.Roots.AddCert(cert)
		}
	}
	if _, again := chain[0].Verify(options); again == nil {
		return true, nil
	}
	return false, &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
}

// Following makes a client's config also trust the successors of its RootCAs.
// Outdated, if not nil, is called whenever that was needed.
func Following(config *tls.Config, outdated func()) *tls.Config {
	roots, name := config.RootCAs, config.ServerName
	config.InsecureSkipVerify = true // VerifyConnection does all that this turns off.
	config.VerifyConnection = func(cs tls.ConnectionState) error {
		followed, err := verifyServer(roots, name, cs.PeerCertificates)
		if followed && outdated != nil {
			outdated()
		}
		return err
	}
	return config
}

func verifyPinned(fingerprint string, chain []*x509.Certificate) error {
	i := slices.IndexFunc(chain, func(cert *x509.Certificate) bool { return cert.IsCA && Fingerprint(cert.Raw) == fingerprint })
	if i < 0 {
		return ErrWrongCA
	}
	_, err := verifyServer(ClientConfig(chain[i]).RootCAs, ServerName, chain)
	return err
}
