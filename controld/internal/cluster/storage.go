package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/skein-fleet/skein/controld/internal/store/datadir"
)

const snapshotsKept = 2

// storage is Raft's files. A write that fails stops the server: it must neither
// vote nor acknowledge with a disk that it cannot trust.
type storage struct {
	*raftboltdb.BoltStore
	snapshots *raft.FileSnapshotStore
	// halt reports a failed write. On a running node it never returns.
	halt func(error)
	// mendedHeader is set if a header page was damaged at the start.
	mendedHeader bool
}

// openStorage refuses a folder that has lost its log. Raft would start a new
// one, having forgotten its votes and the writes that it acknowledged.
func openStorage(dir *datadir.Dir, log hclog.Logger) (*storage, error) {
	if info, err := os.Stat(dir.Path(datadir.RaftFile)); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil, fmt.Errorf("%s is missing or empty; %s", dir.Path(datadir.RaftFile), datadir.ReplaceAdvice)
	}
	if err := inspect(dir.Path(datadir.RaftFile)); err != nil {
		return nil, err
	}
	oneDamaged, err := checkHeaders(dir, log)
	if err != nil {
		return nil, err
	}
	// Opening makes a commit, after which both headers name all that the file holds.
	s, err := createStorage(dir, log)
	if err != nil {
		return nil, err
	}
	s.mendedHeader = oneDamaged
	if err := s.checkHistory(dir); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func createStorage(dir *datadir.Dir, log hclog.Logger) (*storage, error) {
	// The free list is rebuilt at start, which spares each commit a write.
	return openFiles(dir, log, &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType})
}

func openFiles(dir *datadir.Dir, log hclog.Logger, options *bbolt.Options) (*storage, error) {
	bolt, err := raftboltdb.New(raftboltdb.Options{Path: dir.Path(datadir.RaftFile), BoltOptions: options})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir.Path(datadir.RaftFile), err)
	}
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir.Path(""), snapshotsKept, log)
	if err != nil {
		return nil, errors.Join(err, bolt.Close())
	}
	return &storage{BoltStore: bolt, snapshots: snapshots, halt: func(error) {}}, nil
}

// settle ends a write.
func (s *storage) settle(err error) error {
	if err == nil {
		err = s.repeatHeader()
	}
	if err != nil {
		s.halt(fmt.Errorf("cannot write the Raft log, so this server stops; nothing acknowledged is lost; free or replace the disk and start it again: %w", err))
	}
	return err
}

func (s *storage) StoreLog(l *raft.Log) error       { return s.settle(s.BoltStore.StoreLog(l)) }
func (s *storage) StoreLogs(logs []*raft.Log) error { return s.settle(s.BoltStore.StoreLogs(logs)) }
func (s *storage) DeleteRange(first, last uint64) error {
	return s.settle(s.BoltStore.DeleteRange(first, last))
}
func (s *storage) Set(key, value []byte) error { return s.settle(s.BoltStore.Set(key, value)) }
func (s *storage) SetUint64(key []byte, n uint64) error {
	return s.settle(s.BoltStore.SetUint64(key, n))
}

// replay loads the newest snapshot, if there is one, and the entries after it up to last.
func (s *storage) replay(into *fsm, last uint64) error {
	snapshots, err := s.snapshots.List()
	if err != nil || len(snapshots) == 0 {
		return err
	}
	_, file, err := s.snapshots.Open(snapshots[0].ID)
	if err == nil {
		err = into.Restore(file)
	}
	for index := snapshots[0].Index + 1; err == nil && index <= last; index++ {
		var entry raft.Log
		if err = s.GetLog(index, &entry); err == nil && entry.Type == raft.LogCommand {
			into.Apply(&entry)
		}
	}
	if broken := into.broken.Load(); broken != nil {
		return *broken
	}
	return err
}

// surelyCommitted is how far the log is known to be committed without asking a
// leader. A leader proposes a write only once all before it have been applied.
func (s *storage) surelyCommitted() uint64 {
	return max(s.lastWrite().Index, 1) - 1
}

// lastWrite returns the last entry that is not Raft's own, or an empty one.
func (s *storage) lastWrite() (entry raft.Log) {
	for index, _ := s.LastIndex(); s.GetLog(index, &entry) == nil; index-- {
		if entry.Type == raft.LogCommand {
			return entry
		}
	}
	return raft.Log{}
}

// raftLogger sends Raft's messages to the debug log. It repeats a dead peer's
// failure many times a second; the node reports what an operator needs once.
func raftLogger(log *slog.Logger) hclog.Logger {
	return hclog.FromStandardLogger(slog.NewLogLogger(log.Handler(), slog.LevelDebug), &hclog.LoggerOptions{Name: "raft", Level: hclog.Info})
}
