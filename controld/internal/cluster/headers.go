package cluster

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"math"
	"os"

	"github.com/hashicorp/go-hclog"
	"go.etcd.io/bbolt"

	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/snapshot"
	"github.com/skein-fleet/skein/internal/level"
)

// bbolt has two header pages, and each commit rewrites the older one. If one is
// damaged it silently uses the other, which drops the last commit. So a write is
// acknowledged only once both pages name it, and either can then be lost.

// repeatHeader makes an empty commit, which copies the newer header over the older.
func (s *storage) repeatHeader() error { return s.BoltStore.DeleteRange(math.MaxUint64, 0) }

// checkHeaders reports whether a header page is damaged, and fails if that may
// have cost a write. It writes nothing, since a commit would hide the damage.
func checkHeaders(dir *datadir.Dir, log hclog.Logger) (oneDamaged bool, err error) {
	path := dir.Path(datadir.RaftFile)
	if sound, err := headersAreSound(path); sound || err != nil {
		return false, err
	}
	s, err := openFiles(dir, log, &bbolt.Options{ReadOnly: true})
	if err != nil {
		return true, damaged(path, err)
	}
	defer s.Close()
	if err := s.checkHistory(dir); err != nil {
		return true, err
	}
	// Below this level, a release that did not repeat its headers may have made the last write.
	if s.format() < level.Third {
		return true, damaged(path, errors.New("a header page is unreadable, so its last write or vote may be lost"))
	}
	return true, nil
}

func headersAreSound(path string) (bool, error) {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true})
	if err != nil {
		return false, err
	}
	defer db.Close()
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	// bbolt does not say which page it chose. In its format 2, the fields follow
	// the page's own header, and end with their FNV-1a sum.
	const pageHeader, fields, sum = 16, 56, 8
	for page := range 2 {
		header, hash := make([]byte, fields+sum), fnv.New64a()
		if _, err := file.ReadAt(header, int64(page*db.Info().PageSize+pageHeader)); err != nil {
			return false, err
		}
		hash.Write(header[:fields])
		if hash.Sum64() != binary.NativeEndian.Uint64(header[fields:]) {
			return false, nil
		}
	}
	return true, nil
}

// format is that of the last write in the log, or else of the newest snapshot. It is zero if there is neither.
func (s *storage) format() int {
	if data := s.lastWrite().Data; len(data) > 0 {
		return int(data[0])
	}
	list, _ := s.snapshots.List()
	if len(list) == 0 {
		return 0
	}
	_, file, err := s.snapshots.Open(list[0].ID)
	if err != nil {
		return 0
	}
	defer file.Close()
	line, _ := bufio.NewReader(file).ReadSlice('\n')
	return snapshot.Format(line)
}
