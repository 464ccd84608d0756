package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/skein-fleet/skein/controld/internal/store/snapshot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// fsm applies Raft's log to the store.
type fsm struct {
	store *state.Store
	key   *state.ClusterKey
	fail  func(error)
	log   *slog.Logger
	// broken is set by an entry that cannot be read. Skipping one would leave
	// this server with a state that no other has.
	broken atomic.Pointer[error]
	// ahead is the large entry that this server has last proposed.
	ahead atomic.Pointer[proposed]
}

type proposed struct {
	data    []byte
	decoded func() (*state.Entry, error)
}

// largeEntry is the number of writes from which decoding is worth beginning early.
const largeEntry = 200

// expect decodes a large entry while Raft stores and replicates it, since every write waits for both.
// The leader's own records will not do: it must hold exactly what the others read.
func (f *fsm) expect(e *state.Entry, data []byte) (forget func()) {
	if len(e.Writes) >= largeEntry {
		p := &proposed{data, sync.OnceValues(func() (*state.Entry, error) { return state.DecodeEntry(data, f.key) })}
		f.ahead.Store(p)
		go p.decoded() //nolint:errcheck // Apply gets the same result.
	}
	return func() { f.ahead.Store(nil) }
}

func (f *fsm) decode(data []byte) (*state.Entry, error) {
	if p := f.ahead.Load(); p != nil && bytes.Equal(p.data, data) {
		return p.decoded()
	}
	return state.DecodeEntry(data, f.key)
}

func (f *fsm) Apply(l *raft.Log) any {
	if err := f.broken.Load(); err != nil {
		return *err
	}
	if l.Index <= f.store.View().Index() { // It was replayed at the start.
		return nil
	}
	entry, err := f.decode(l.Data)
	if err != nil {
		return f.breakWith(fmt.Errorf("log entry %d: %w", l.Index, err))
	}
	return f.store.Apply(l.Index, entry)
}

func (f *fsm) breakWith(err error) error {
	f.broken.Store(&err)
	f.fail(err)
	return err
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	if err := f.broken.Load(); err != nil {
		return nil, *err
	}
	return frozenView{f.store.View(), f.key, f.log}, nil
}

func (f *fsm) Restore(r io.ReadCloser) error {
	defer r.Close()
	store, err := snapshot.Read(r, f.key, nil)
	if err != nil {
		return f.breakWith(fmt.Errorf("read a Raft snapshot: %w", err))
	}
	f.store.Replace(store)
	return nil
}

type frozenView struct {
	view state.View
	key  *state.ClusterKey
	log  *slog.Logger
}

func (s frozenView) Persist(sink raft.SnapshotSink) error {
	err := persist(sink, s.key, s.view)
	if err != nil {
		s.log.Error("cannot write a Raft snapshot, so the log keeps growing; free some disk space", "error", err)
	}
	return err
}

func persist(sink raft.SnapshotSink, key *state.ClusterKey, view state.View) error {
	if err := snapshot.Write(sink, key, view, nil); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (frozenView) Release() {}
