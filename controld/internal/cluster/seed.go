package cluster

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// termKey is Raft's own, which it offers no other way to set or read.
const termKey = "CurrentTerm"

func alone(id string) raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(id), Address: raft.ServerAddress(id)}}}
}

// Seed starts a data folder's Raft history with a state, changed by edit, and
// with this server as the only voter. It serves init and restore.
func Seed(dir *datadir.Dir, key *state.ClusterKey, id string, store *state.Store, edit func(*state.Draft)) error {
	files, err := createStorage(dir, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	return errors.Join(files.seed(key, id, store, 1, 1, edit), files.Close())
}

// CreateLog gives a joining server its empty log.
func CreateLog(dir *datadir.Dir) error {
	files, err := createStorage(dir, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	return files.Close()
}

// Replay returns the state after every entry that a stopped server holds,
// committed or not. It changes nothing.
func Replay(dir *datadir.Dir) (*state.Store, error) {
	files, err := openStorage(dir, hclog.NewNullLogger())
	if err != nil {
		return nil, err
	}
	defer files.Close()
	machine := offlineFSM(dir)
	last, err := files.LastIndex()
	if err == nil {
		err = files.replay(machine, last)
	}
	if err == nil && state.ClusterOf(machine.store.View()) == nil {
		err = errors.New("this server never received the cluster's state; recover another, or restore a backup")
	}
	return machine.store, err
}

func offlineFSM(dir *datadir.Dir) *fsm {
	return &fsm{store: state.NewStore(), key: dir.Key, fail: func(error) {}, log: slog.New(slog.DiscardHandler)}
}

// Recover replays all that a survivor has, applies edit, and makes it the only
// voter. Replay must have succeeded first, since this cannot be undone.
func Recover(dir *datadir.Dir, edit func(*state.Draft)) (err error) {
	files, err := openStorage(dir, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, files.Close()) }()
	id, machine := dir.Identity.ID, offlineFSM(dir)
	_, transport := raft.NewInmemTransport(raft.ServerAddress(id))
	if err := raft.RecoverCluster(raftConfig(id, hclog.NewNullLogger()), machine, files, files, files.snapshots, transport, alone(id)); err != nil {
		return fmt.Errorf("replay this server's log: %w", err)
	}
	snapshots, err := files.snapshots.List()
	if err != nil {
		return err
	}
	return files.seed(dir.Key, id, machine.store, snapshots[0].Index+1, snapshots[0].Term, edit)
}

func (s *storage) seed(key *state.ClusterKey, id string, store *state.Store, index, term uint64, edit func(*state.Draft)) error {
	d := store.Draft()
	edit(d)
	if err := store.Apply(index, d.Entry()); err != nil {
		return err
	}
	if current, _ := s.GetUint64([]byte(termKey)); current < term {
		if err := s.SetUint64([]byte(termKey), term); err != nil {
			return err
		}
	}
	_, transport := raft.NewInmemTransport(raft.ServerAddress(id))
	sink, err := s.snapshots.Create(raft.SnapshotVersionMax, index, term, alone(id), index, transport)
	if err != nil {
		return err
	}
	return persist(sink, key, store.View())
}
