package state

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/internal/disk"
)

// Store is an open, locked state folder. It is safe for concurrent use.
type Store struct {
	path string
	lock *flock.Flock

	mu    sync.Mutex
	state State
	saved []byte
}

// Open locks the folder, which it makes if need be, and reads its state.
func Open(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the state folder: %w", err)
	}
	s := &Store{path: filepath.Join(dir, "state.json"), lock: flock.New(filepath.Join(dir, "agent.lock"))}
	locked, err := s.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the state folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("another skein-agent is using %s; stop it, or give another --state-dir", dir)
	}
	if err := s.load(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Store) load() error {
	data, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%w; if the disk has lost it, %s", err, remedy)
	}
	return s.decode(data)
}

func (s *Store) decode(data []byte) error {
	// A later format may give any other field another type, and be sealed in another way.
	var format struct{ Version int }
	if json.Unmarshal(data, &format) == nil && format.Version > version {
		return fmt.Errorf("%s has format %d, and this skein-agent reads format %d; install the version that wrote it, or a later one. "+
			"If none has run here, the file is damaged: %s", s.path, format.Version, version, remedy)
	}
	err := cmp.Or(json.Unmarshal(data, &s.state), checkSeal(data))
	if err == nil {
		err = s.state.check()
	}
	if err != nil {
		return fmt.Errorf("%s is damaged (%w); %s", s.path, err, remedy)
	}
	s.saved = data
	return nil
}

// Get returns the current state.
func (s *Store) Get() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// Update changes the state, and saves it if it differs from the file. The
// change holds in memory even if saving fails: a machine with a full disk must
// still be able to drain.
func (s *Store) Update(change func(*State)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
	s.state.Version = version
	data, err := json.MarshalIndent(s.state, "", "  ")
	if err != nil {
		return err
	}
	if data = seal(data); bytes.Equal(data, s.saved) {
		return nil
	}
	if err := renameio.WriteFile(s.path, data, 0o600, renameio.WithTempDir(filepath.Dir(s.path))); err != nil {
		return fmt.Errorf("save %s: %w", s.path, err)
	}
	s.saved = data
	return nil
}

// Become forgets everything and starts afresh as the machine with this uid.
// The new key is on disk before any server sees it, since the first key to use
// a join secret is the only one that ever can.
func (s *Store) Become(uid string) error {
	key, err := certs.NewKey()
	if err != nil {
		return err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return err
	}
	if err := s.Update(func(st *State) { *st = State{Identity: Identity{UID: uid, Key: der}} }); err != nil {
		return err
	}
	// The rename, too, must survive a power cut.
	return disk.SyncFolder(filepath.Dir(s.path))
}

// Close unlocks the folder.
func (s *Store) Close() error { return s.lock.Unlock() }
