package peer

import (
	"encoding/json"
	"log/slog"
	"maps"
	"os"
	"sync"

	"github.com/google/renameio/v2"
)

// Book maps server ids to their Raft addresses. It is a hint, kept on disk so
// that a server can find the others before it has a quorum. TLS, not the book,
// decides who is at an address.
type Book struct {
	path string
	log  *slog.Logger

	mu        sync.Mutex
	addresses map[string]string
}

// LoadBook starts empty if the file cannot be read: the others will call in.
func LoadBook(path string, log *slog.Logger) *Book {
	b := &Book{path: path, log: log, addresses: map[string]string{}}
	var stored map[string]string
	if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &stored) == nil {
		maps.Copy(b.addresses, stored)
	}
	return b
}

// Address returns "" for an unknown server.
func (b *Book) Address(id string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.addresses[id]
}

// All returns a copy of the book.
func (b *Book) All() map[string]string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.addresses)
}

// Set records where a server is, or forgets it if address is empty.
func (b *Book) Set(id, address string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.addresses[id] == address {
		return
	}
	if b.addresses[id] = address; address == "" {
		delete(b.addresses, id)
	}
	data, _ := json.Marshal(b.addresses) // Strings always marshal.
	if err := renameio.WriteFile(b.path, data, 0o600); err != nil {
		b.log.Warn("cannot save the other servers' addresses", "error", err)
	}
}
