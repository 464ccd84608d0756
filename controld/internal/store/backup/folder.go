package backup

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/skein-fleet/skein/internal/disk"
)

// Folder is a target on this server's own filesystem.
type Folder string

// A file that is being written is hidden, and lacks a backup's ending.
const partialPrefix, partialSuffix = ".", ".partial"

func (f Folder) String() string          { return string(f) }
func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Save implements Target.
func (f Folder) Save(ctx context.Context, name string, write func(io.Writer) error) (int64, error) {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return 0, err
	}
	f.dropPartials(ctx, clusterOf(name))
	partial := partialPrefix + name + partialSuffix
	file, err := os.OpenFile(f.path(partial), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name()) //nolint:errcheck // After the rename there is none.
	written, err := measured(file, write)
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return 0, err
	}
	if err := written.verify(ctx, f, partial); err != nil {
		return 0, err
	}
	if err := os.Rename(file.Name(), f.path(name)); err != nil {
		return 0, err
	}
	return written.size, disk.SyncFolder(string(f))
}

// dropPartials removes what a crash left, which may be what fills the disk.
func (f Folder) dropPartials(ctx context.Context, cluster string) {
	names, _ := f.List(ctx) // Saving says what is wrong with the folder.
	for _, name := range names {
		meant := strings.TrimSuffix(strings.TrimPrefix(name, partialPrefix), partialSuffix)
		if name == partialPrefix+meant+partialSuffix && clusterOf(meant) == cluster {
			_ = f.Delete(ctx, name)
		}
	}
}

// Open implements Target.
func (f Folder) Open(_ context.Context, name string) (io.ReadCloser, error) {
	return os.Open(f.path(name))
}

// List implements Target.
func (f Folder) List(context.Context) (names []string, err error) {
	entries, err := os.ReadDir(string(f))
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Delete implements Target.
func (f Folder) Delete(_ context.Context, name string) error { return os.Remove(f.path(name)) }
