// Package job runs the commands of jobs and releases, each at most once.
//
// A run's folder is on disk before its command starts, and no command starts
// whose folder exists. A run that has a folder and no result, and is not
// running, is Unknown.
package job

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/agent/internal/spool"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/disk"
)

const (
	// keptRuns are remembered, and the newest of them keep keptOutput between them.
	keptRuns   = 500
	keptOutput = 64 << 20
	// orderWait is how long a reader waits for a run's order, which may come through another server.
	orderWait = 30 * time.Second
)

// Book is the folder of a machine's runs. It is safe for concurrent use.
type Book struct {
	dir  string
	site launch.Site
	// ordered has the ids of the runs that are ordered or running.
	ordered atomic.Pointer[[]string]
}

// Record says what a run is.
type Record struct {
	ID string `json:"id"`
	Of string `json:"of"`
	// Digest is that of the artifact that it runs from, if any.
	Digest string `json:"digest,omitempty"`
}

// folder is one run's.
type folder string

func (f folder) record() string       { return filepath.Join(string(f), "record.json") }
func (f folder) result() string       { return filepath.Join(string(f), "result.json") }
func (f folder) output() spool.Folder { return spool.Folder(filepath.Join(string(f), "output")) }
func (f folder) unit() string         { return launch.Name + "-run-" + filepath.Base(string(f)) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func write(path string, value any) error {
	err := disk.Replace(path, 0o600, func(file *os.File) error { return json.NewEncoder(file).Encode(value) })
	return cmp.Or(err, disk.SyncFolder(filepath.Dir(path)))
}

func read(path string, value any) bool {
	data, err := os.ReadFile(path)
	return err == nil && json.Unmarshal(data, value) == nil
}

// Open returns the book of the agent with this state folder.
func Open(site launch.Site, stateDir string) *Book {
	b := &Book{dir: filepath.Join(stateDir, "runs"), site: site}
	b.Expect(nil)
	return b
}

// An id may hold anything, so its hash names the folder and the unit.
func (b *Book) folder(id string) folder {
	sum := sha256.Sum256([]byte(id))
	return folder(filepath.Join(b.dir, hex.EncodeToString(sum[:10])))
}

func (b *Book) folders() (all []folder) {
	entries, _ := os.ReadDir(b.dir) // There is none before the first run.
	for _, entry := range entries {
		all = append(all, folder(filepath.Join(b.dir, entry.Name())))
	}
	return all
}

// Expect says which runs are ordered or running. Prune spares them, and readers wait for them.
func (b *Book) Expect(ids []string) { b.ordered.Store(&ids) }

// Has reports whether a run has been recorded.
func (b *Book) Has(id string) bool { return exists(string(b.folder(id))) }

// Unfinished returns the runs that an earlier agent did not see to their end.
func (b *Book) Unfinished() (records []Record) {
	for _, f := range b.folders() {
		var record Record
		if !exists(f.result()) && read(f.record(), &record) {
			records = append(records, record)
		}
	}
	return records
}

// add fails if the run has been recorded before.
func (b *Book) add(record Record) error {
	f := b.folder(record.ID)
	if err := cmp.Or(os.MkdirAll(b.dir, 0o700), os.Mkdir(string(f), 0o700)); err != nil {
		return err
	}
	return cmp.Or(write(f.record(), record), disk.SyncFolder(b.dir), disk.SyncFolder(filepath.Dir(b.dir)))
}

// Prune forgets the oldest runs, and the output of all but the newest.
func (b *Book) Prune() (err error) {
	all, began := b.folders(), map[folder]time.Time{}
	for _, f := range all {
		if info, err := os.Stat(f.record()); err == nil {
			began[f] = info.ModTime()
		}
	}
	slices.SortFunc(all, func(x, y folder) int { return began[y].Compare(began[x]) })
	var output int64
	for newer, f := range all {
		output += f.output().Bytes()
		switch {
		case newer < keptRuns && output <= keptOutput:
		case slices.ContainsFunc(*b.ordered.Load(), func(id string) bool { return b.folder(id) == f }):
		case newer >= keptRuns:
			err = errors.Join(err, os.RemoveAll(string(f)))
		default:
			err = errors.Join(err, os.RemoveAll(string(f.output())))
		}
	}
	return err
}

// Output returns where a run's output is, and a function that says whether more may come.
// If it is to be followed, it first waits a while for the run.
func (b *Book) Output(ctx context.Context, id string, follow bool) (output spool.Folder, more func() bool, err error) {
	f := b.folder(id)
	ordered := func() bool { return slices.Contains(*b.ordered.Load(), id) }
	for end := time.Now().Add(orderWait); !b.Has(id) && !ordered(); {
		if !follow || time.Now().After(end) || !backoff.Sleep(ctx, 50*time.Millisecond) {
			return "", nil, errors.New("this machine has no record of that run")
		}
	}
	return f.output(), func() bool { return follow && ordered() && !exists(f.result()) }, nil
}
