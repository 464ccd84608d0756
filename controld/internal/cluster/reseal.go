package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/snapshot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// Reseal leaves Raft's files in need of no key but the present one: it takes a
// snapshot, and drops what an earlier key sealed. Every server must be sealing
// with that key already, and this one must have applied an entry from since then.
func (n *Node) Reseal() error {
	key := n.Dir.Key.Ring()[0]
	first, lastOld, err := n.files.lastSealedOtherwise(key)
	if err != nil {
		return err
	}
	snapshots, err := n.files.snapshots.List()
	if err != nil {
		return err
	}
	if len(snapshots) == 0 || snapshots[0].Index < lastOld || !n.sealedWith(key, snapshots[0].ID) {
		if err := n.raft.Snapshot().Error(); err != nil {
			return fmt.Errorf("take a Raft snapshot: %w", err)
		}
		if snapshots, err = n.files.snapshots.List(); err != nil {
			return err
		}
		if len(snapshots) == 0 || snapshots[0].Index < lastOld || !n.sealedWith(key, snapshots[0].ID) {
			return errors.New("its Raft snapshot does not cover the old entries yet")
		}
	}
	if lastOld > 0 {
		if err := n.logs.DeleteRange(first, lastOld); err != nil {
			return err
		}
	}
	// The list leaves out a snapshot that a crash cut short, or kept from being reaped.
	all, err := os.ReadDir(n.Dir.Path(datadir.Snapshots))
	for _, entry := range all {
		if name := entry.Name(); filepath.Ext(name) != ".tmp" && !n.sealedWith(key, name) && name != snapshots[0].ID {
			if removal := os.RemoveAll(filepath.Join(n.Dir.Path(datadir.Snapshots), name)); !errors.Is(removal, fs.ErrNotExist) {
				err = errors.Join(err, removal)
			}
		}
	}
	return err
}

func (n *Node) sealedWith(key *state.ClusterKey, snapshotID string) bool {
	file, err := os.Open(filepath.Join(n.Dir.Path(datadir.Snapshots), snapshotID, "state.bin"))
	if err != nil {
		return false
	}
	defer file.Close()
	return snapshot.Opens(file, key)
}

// lastSealedOtherwise returns the log's first index, and that of the last entry which the key does not open, or zero.
func (s *storage) lastSealedOtherwise(key *state.ClusterKey) (first, lastOld uint64, err error) {
	first, firstErr := s.FirstIndex()
	last, lastErr := s.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil {
		return 0, 0, err
	}
	for index := last; index >= max(first, 1); index-- {
		var entry raft.Log
		if err := s.GetLog(index, &entry); errors.Is(err, raft.ErrLogNotFound) { // A snapshot from the leader leaves a gap.
			continue
		} else if err != nil {
			return 0, 0, err
		}
		if _, err := state.Unwrap(key, "it", entry.Data); entry.Type == raft.LogCommand && err != nil {
			return first, index, nil //nolint:nilerr // An entry that this key cannot open is what is looked for.
		}
	}
	return first, 0, nil
}
