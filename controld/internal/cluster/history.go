package cluster

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// checkHistory makes sure that the newest snapshot and the log are whole, and that
// the one follows on from the other. Raft would pass over a damaged snapshot in
// silence, and would panic at a damaged entry or send it to the other servers.
func (s *storage) checkHistory(dir *datadir.Dir) error {
	covered, err := s.checkSnapshot(dir.Path(datadir.Snapshots))
	if err != nil {
		return damaged(dir.Path(datadir.Snapshots), err)
	}
	err = s.checkLog(dir.Key, covered)
	if _, later := errors.AsType[*state.FormatError](err); later {
		return fmt.Errorf("%s: %w; if no later release has run here, the file is damaged: %s", dir.Path(datadir.RaftFile), err, datadir.ReplaceAdvice)
	} else if err != nil {
		return damaged(dir.Path(datadir.RaftFile), err)
	}
	return nil
}

// checkSnapshot returns the index of the last entry that the newest snapshot covers.
func (s *storage) checkSnapshot(folder string) (uint64, error) {
	list, err := s.snapshots.List()
	if err != nil {
		return 0, err
	}
	if len(list) == 0 {
		if unlisted, _ := filepath.Glob(filepath.Join(folder, "*[0-9]")); len(unlisted) > 0 {
			return 0, fmt.Errorf("%s/meta.json cannot be read", filepath.Base(unlisted[0]))
		}
		return 0, nil
	}
	newest := list[0]
	// Nothing sums meta.json, but it says most things twice.
	if !strings.HasPrefix(newest.ID, fmt.Sprintf("%d-%d-", newest.Term, newest.Index)) || !soundMembers(newest.Configuration) || newest.Version != raft.SnapshotVersionMax {
		return 0, fmt.Errorf("%s/meta.json contradicts itself", newest.ID)
	}
	_, file, err := s.snapshots.Open(newest.ID)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", newest.ID, err)
	}
	return newest.Index, file.Close()
}

func soundMembers(c raft.Configuration) bool {
	return slices.ContainsFunc(c.Servers, func(s raft.Server) bool { return s.Suffrage == raft.Voter }) &&
		!slices.ContainsFunc(c.Servers, func(s raft.Server) bool { return s.ID == "" || string(s.ID) != string(s.Address) })
}

func (s *storage) checkLog(key *state.ClusterKey, covered uint64) (err error) {
	defer func() {
		if recover() != nil { // On a number or a list of members of the wrong length.
			err = errors.New("a record cannot be read")
		}
	}()
	first, firstErr := s.FirstIndex()
	last, lastErr := s.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil || last == 0 {
		return err
	}
	if first > covered+1 {
		return fmt.Errorf("the snapshot before log entry %d is missing", first)
	}
	term, _ := s.GetUint64([]byte(termKey)) // Without it, every entry is from a later term.
	for index := last; index >= max(first, 1); index-- {
		var entry raft.Log
		if err = s.GetLog(index, &entry); errors.Is(err, raft.ErrLogNotFound) && index <= covered {
			return nil // A snapshot from the leader leaves a gap.
		} else if err == nil {
			err = checkEntry(key, &entry, index, term)
		}
		if err != nil {
			return fmt.Errorf("entry %d: %w", index, err)
		}
		term = entry.Term
	}
	return nil
}

func checkEntry(key *state.ClusterKey, entry *raft.Log, index, latestTerm uint64) error {
	switch {
	case entry.Index != index || entry.Term == 0 || entry.Term > latestTerm:
		return errors.New("it is out of order")
	case entry.Type == raft.LogCommand:
		_, err := state.Unwrap(key, "it", entry.Data)
		return err
	case entry.Type == raft.LogConfiguration && soundMembers(raft.DecodeConfiguration(entry.Data)):
	case (entry.Type == raft.LogNoop || entry.Type == raft.LogBarrier) && len(entry.Data) == 0:
	default:
		return errors.New("it cannot be read")
	}
	return nil
}
