package state

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

// remedy is what to do about a state file that cannot be used. The join secret
// is spent, so the agent cannot enrol again by itself.
const remedy = "put back a copy of it, or replace the machine with `skein delete machine/NAME --force`; " +
	"to keep the host, `skein release` it, remove the file and `skein adopt` it again"

// checksumLine opens the file, and covers all that follows it. The first
// release neither writes it nor minds it.
var checksumLine = regexp.MustCompile(`^\{\n  "checksum": "([^"]*)",`)

// seal adds the checksum to an indented JSON object.
func seal(object []byte) []byte {
	return slices.Concat(fmt.Appendf(nil, "{\n  \"checksum\": %q,", checksum(object[1:])), object[1:])
}

func checksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// checkSeal catches damage that still reads as JSON, such as a changed command in a drain step.
func checkSeal(data []byte) error {
	if line := checksumLine.FindSubmatch(data); line != nil && string(line[1]) != checksum(data[len(line[0]):]) {
		return errors.New("its checksum does not match")
	}
	return nil
}

// check catches what it can in a file that has no checksum.
func (s State) check() error {
	key, err := x509.ParseECPrivateKey(s.Identity.Key)
	if err != nil || s.Identity.UID == "" {
		return errors.New("its key or uid cannot be read")
	}
	if s.Identity.Certificate != nil || s.Identity.CA != nil {
		cert, certErr := x509.ParseCertificate(s.Identity.Certificate)
		ca, caErr := x509.ParseCertificate(s.Identity.CA)
		if certErr != nil || caErr != nil || cert.CheckSignatureFrom(ca) != nil || !key.PublicKey.Equal(cert.PublicKey) {
			return errors.New("its key and certificates do not belong together")
		}
	}
	for _, progress := range []Progress{s.Work.Drain, s.Work.Resume} {
		if progress.Next < 0 || progress.Next > len(progress.Steps) {
			return errors.New("it counts more steps than it lists")
		}
	}
	return nil
}
