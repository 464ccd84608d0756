package cluster

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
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
}

func (f *fsm) Apply(l *raft.Log) any {
	if err := f.broken.Load(); err != nil {
		return *err
	}
	if l.Index <= f.store.View().Index() { // It was replayed at the start.
		return nil
	}
	entry, err := state.DecodeEntry(l.Data, f.key)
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
