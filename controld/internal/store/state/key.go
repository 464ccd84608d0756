package state

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
)

// ErrUnsealed is returned for data that the key cannot open.
var ErrUnsealed = errors.New("wrong cluster key, or damaged data")

// ClusterKey encrypts everything that a server stores. Every server of a
// cluster has the same one, and it is never in the log or in a snapshot.
//
// During a rotation it also holds spares, which open data and seal none.
type ClusterKey struct{ ring atomic.Pointer[[]secret] }

type secret struct {
	bytes []byte
	aead  cipher.AEAD
}

const keyBytes = 32

// NewClusterKey makes a random key.
func NewClusterKey() *ClusterKey {
	bytes := make([]byte, keyBytes)
	_, _ = rand.Read(bytes) // It never fails.
	return keyFrom(bytes)
}

// ParseClusterKey reads the contents of a key file.
func ParseClusterKey(file []byte) (*ClusterKey, error) {
	lines, err := text.Entries(file)
	if err != nil {
		return nil, err
	}
	bytes, err := hex.DecodeString(strings.Join(lines, ""))
	if err != nil || len(bytes) != keyBytes {
		return nil, errors.New("not a cluster key: expected 64 hex digits, as in a server's cluster.key")
	}
	return keyFrom(bytes), nil
}

func keyFrom(bytes []byte) *ClusterKey {
	s := secret{bytes: bytes}
	s.aead = must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(s.derive("storage", keyBytes)))))
	return ringOf(s)
}

func ringOf(secrets ...secret) *ClusterKey {
	k := &ClusterKey{}
	k.ring.Store(&secrets)
	return k
}

func (s secret) derive(purpose string, size int) []byte {
	return must(hkdf.Key(sha256.New, s.bytes, nil, purpose, size))
}

func (k *ClusterKey) own() secret { return (*k.ring.Load())[0] }

// ID names the key without giving it away.
func (k *ClusterKey) ID() string { return hex.EncodeToString(k.own().derive("id", 6)) }

// Now returns a copy that no rotation changes, for work that must keep to one key.
func (k *ClusterKey) Now() *ClusterKey { return ringOf(*k.ring.Load()...) }

// Ring returns the key and then its spares, each alone.
func (k *ClusterKey) Ring() []*ClusterKey {
	return each.Map(*k.ring.Load(), func(s secret) *ClusterKey { return ringOf(s) })
}

// Become makes k the first of the keys, with the others as spares, for all who hold it.
func (k *ClusterKey) Become(keys []*ClusterKey) { k.ring.Store(new(each.Map(keys, (*ClusterKey).own))) }

// File returns the contents of a key file.
func (k *ClusterKey) File() []byte { return []byte(hex.EncodeToString(k.own().bytes) + "\n") }

// JoinSecret is the secret of one machine. Deriving it means that it is never
// stored, and that every retry of a create carries the same one.
func (k *ClusterKey) JoinSecret(uid string) string {
	return base64.RawURLEncoding.EncodeToString(k.own().derive("join "+uid, 24))
}

// Seal encrypts data and binds it to a context, which Open must repeat.
func (k *ClusterKey) Seal(data, context []byte) []byte {
	return k.own().aead.Seal(nil, nil, data, context)
}

// Open reverses Seal.
func (k *ClusterKey) Open(sealed, context []byte) ([]byte, error) {
	for _, s := range *k.ring.Load() {
		if data, err := s.aead.Open(nil, nil, sealed, context); err == nil {
			return data, nil
		}
	}
	return nil, ErrUnsealed
}
