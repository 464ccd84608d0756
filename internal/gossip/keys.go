package gossip

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/memberlist"
)

// NewKey makes a key for the pool.
func NewKey() []byte {
	key := make([]byte, 32)
	rand.Read(key)
	return key
}

// KeyringID names a set of keys and which of them is first, without revealing
// them. It is empty if there are none.
func KeyringID(keys [][]byte) string {
	if len(keys) == 0 {
		return ""
	}
	set := slices.CompactFunc(slices.SortedFunc(slices.Values(keys), bytes.Compare), bytes.Equal)
	sum := sha256.Sum256(fmt.Appendf(nil, "%x %x", keys[0], set))
	return hex.EncodeToString(sum[:8])
}

func checkKeys(keys [][]byte) error {
	if len(keys) == 0 {
		return errors.New("gossip needs at least one key")
	}
	for _, key := range keys {
		if err := memberlist.ValidateKey(key); err != nil {
			return fmt.Errorf("gossip key: %w", err)
		}
	}
	return nil
}

// SetKeys replaces the keys. The first encrypts, and any of them decrypts.
func (p *Pool) SetKeys(keys [][]byte) error {
	if err := checkKeys(keys); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if KeyringID(keys) == KeyringID(p.keyring.GetKeys()) {
		return nil
	}
	// Removing any key but the last shifts a slice that memberlist reads without
	// a lock. So the wanted keys move to the front, and the rest go from the back.
	for _, key := range slices.Backward(keys) {
		if err := errors.Join(p.keyring.AddKey(key), p.keyring.UseKey(key)); err != nil {
			return err
		}
	}
	for _, key := range slices.Backward(p.keyring.GetKeys()) {
		if slices.ContainsFunc(keys, func(wanted []byte) bool { return bytes.Equal(wanted, key) }) {
			break
		}
		if err := p.keyring.RemoveKey(key); err != nil {
			return err
		}
	}
	return nil
}
