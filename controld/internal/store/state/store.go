package state

import (
	"errors"
	"sync"
	"sync/atomic"

	memdb "github.com/hashicorp/go-memdb"
)

// ErrStale rejects an entry that was planned from a state that has since moved.
var ErrStale = errors.New("the state changed after the write was planned")

// Entry is one log entry: the writes that resulted from a draft.
type Entry struct {
	// Base is the version of the state that the writes were planned from.
	Base uint64
	// Level is the cluster's after the writes. A server of an earlier one stops at the entry.
	Level  int
	Writes []Write
}

// Write stores Record, or deletes the named record if Record is nil.
type Write struct {
	Table   string
	Name    string
	Version uint64
	Record  Record
}

// Store holds the committed state.
type Store struct {
	db atomic.Pointer[memdb.MemDB]
	// Only the applying goroutine uses it.
	likeness likeness

	mu        sync.Mutex
	listeners []func(View, []Change)
	advanced  chan struct{}
}

// NewStore returns an empty store.
func NewStore() *Store {
	s := &Store{advanced: make(chan struct{})}
	db := must(memdb.NewMemDB(schema))
	txn := db.Txn(true)
	write(txn, Write{Table: positions.name, Name: singleton, Record: &position{}})
	txn.Commit()
	s.db.Store(db)
	return s
}

// View returns the state as it is now.
func (s *Store) View() View { return View{txn: s.db.Load().Txn(false)} }

// Draft returns a private copy of the state as it is now.
func (s *Store) Draft() *Draft {
	db := s.db.Load().Snapshot()
	return newDraft(db, View{txn: db.Txn(false)}.Version())
}

// Apply makes the entry at a Raft index take effect. One goroutine calls it.
func (s *Store) Apply(index uint64, e *Entry) error {
	txn := s.db.Load().Txn(true)
	at := position{Index: index, Version: View{txn: txn}.Version()}
	changes := make([]Change, 0, len(e.Writes))
	err := ErrStale
	if e.Base == at.Version {
		err = nil
		for _, w := range e.Writes {
			s.likeness.share(View{txn: txn}, w.Record)
			// A record that one draft both made and deleted never existed.
			if c := write(txn, w); c.Record() != nil {
				changes = append(changes, c)
			}
			at.Version = w.Version
		}
	}
	write(txn, Write{Table: positions.name, Name: singleton, Record: &at})
	txn.Commit()
	s.announce(changes)
	return err
}

// Replace takes on the contents of another store, which must not be used again.
func (s *Store) Replace(with *Store) {
	s.db.Store(with.db.Load())
	s.announce(nil)
}

// Listen calls fn after each entry, and with nil changes after Replace. It runs
// on the applying goroutine, so it must not block.
func (s *Store) Listen(fn func(View, []Change)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, fn)
}

// Advanced returns a channel that closes when the state next moves.
func (s *Store) Advanced() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.advanced
}

func (s *Store) announce(changes []Change) {
	s.mu.Lock()
	listeners := s.listeners
	s.mu.Unlock()
	view := s.View()
	for _, fn := range listeners {
		fn(view, changes)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.advanced)
	s.advanced = make(chan struct{})
}
