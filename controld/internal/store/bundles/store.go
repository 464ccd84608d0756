// Package bundles owns packed bundles: it keeps them on disk by digest, sealed with
// the cluster key, and copies them between servers. They never pass through the
// Raft log or sit in the heap.
package bundles

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/skein-fleet/skein/controld/internal/store/snapshot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/disk"
	"github.com/skein-fleet/skein/pkg/bundle"
)

// ErrRefused marks a bundle that is at fault, as opposed to the disk.
var ErrRefused = errors.New("the bundle is refused")

// Dir is a folder of bundles.
type Dir struct {
	folder string
	key    *state.ClusterKey
	// naming is held while a file gets its name, so that none sealed with an old key appears behind Reseal.
	naming sync.Mutex
	// contents remembers the bundle.Content of each digest, which is slow to work out.
	contents sync.Map
}

// NewDir seals what it stores. It also opens bundles that were stored unsealed.
func NewDir(folder string, key *state.ClusterKey) *Dir { return &Dir{folder: folder, key: key} }

func (d *Dir) path(digest string) (string, error) {
	if !bundle.ValidDigest(digest) {
		return "", fmt.Errorf("%w: a digest is sha256: and 64 hex digits", ErrRefused)
	}
	return filepath.Join(d.folder, strings.TrimPrefix(digest, "sha256:")), nil
}

// Open fails with fs.ErrNotExist for a bundle that this server lacks.
func (d *Dir) Open(digest string) (io.ReadCloser, error) {
	packed, _, err := d.open(digest, d.key)
	return packed, err
}

func (d *Dir) open(digest string, key *state.ClusterKey) (_ io.ReadCloser, sealed bool, err error) {
	path, err := d.path(digest)
	if err != nil {
		return nil, false, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, false, err
	}
	packed, sealed := snapshot.OpenBundle(file, key)
	return struct {
		io.Reader
		io.Closer
	}{packed, file}, sealed, nil
}

func (d *Dir) check(digest string) error {
	packed, err := d.Open(digest)
	if err != nil {
		return err
	}
	defer packed.Close()
	return Verify(digest, packed)
}

// Verify reads a packed bundle through, and fails unless it has the digest.
func Verify(digest string, packed io.Reader) error {
	hash := sha256.New()
	_, err := io.Copy(hash, packed)
	if err == nil && bundle.Digest(hash) != digest {
		err = errors.New("it does not match its digest, so it was damaged on a server's disk")
	}
	return err
}

// dropIfDamaged removes a bundle that no longer has its digest.
func (d *Dir) dropIfDamaged(digest string) (dropped bool) {
	err := d.check(digest)
	if _, unread := errors.AsType[*fs.PathError](err); unread || err == nil || errors.Is(err, ErrRefused) {
		return false
	}
	path, _ := d.path(digest) // Open has checked it.
	return os.Remove(path) == nil
}

// Put stores a bundle durably if it has that digest and would unpack safely.
func (d *Dir) Put(digest string, r io.Reader) (size int64, err error) {
	return d.put(digest, r, bundle.Program)
}

func (d *Dir) put(digest string, r io.Reader, kind bundle.Kind) (size int64, err error) {
	path, err := d.path(digest)
	if err != nil {
		return 0, err
	}
	if err := os.MkdirAll(d.folder, 0o700); err != nil {
		return 0, err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(d.folder), renameio.WithPermissions(0o600))
	if err != nil {
		return 0, err
	}
	defer file.Cleanup() //nolint:errcheck // Sweep removes what this cannot.
	key, hash, limited := d.key.Now(), sha256.New(), &io.LimitedReader{R: r, N: kind.MaxPacked() + 1}
	if err := snapshot.SealBundle(file, key, io.TeeReader(limited, hash)); err != nil {
		return 0, err
	}
	if size = kind.MaxPacked() + 1 - limited.N; size > kind.MaxPacked() {
		return 0, fmt.Errorf("%w: it is over %d MiB packed", ErrRefused, kind.MaxPacked()>>20)
	}
	if got := bundle.Digest(hash); got != digest {
		return 0, fmt.Errorf("%w: its digest is %s, not %s", ErrRefused, got, digest)
	}
	packed, _ := snapshot.OpenBundle(io.NewSectionReader(file, 0, math.MaxInt64), key)
	content, err := kind.Content(packed)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	d.contents.Store(digest, content)
	return size, d.name(file, key)
}

func (d *Dir) name(file *renameio.PendingFile, sealedWith *state.ClusterKey) error {
	d.naming.Lock()
	defer d.naming.Unlock()
	if sealedWith.ID() != d.key.ID() {
		return errors.New("the cluster key changed while the bundle arrived; send it again")
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return disk.SyncFolder(d.folder)
}

// Reseal rewrites each bundle that the present key did not seal. A damaged one is dropped, to be fetched again.
func (d *Dir) Reseal() error {
	d.naming.Lock()
	entries, err := os.ReadDir(d.folder)
	d.naming.Unlock()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if digest := "sha256:" + entry.Name(); bundle.ValidDigest(digest) && !d.current(digest) && !d.dropIfDamaged(digest) {
			err = errors.Join(err, d.rewrite(digest))
		}
	}
	return err
}

func (d *Dir) current(digest string) bool {
	packed, sealed, err := d.open(digest, d.key.Ring()[0])
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	defer packed.Close()
	_, err = packed.Read(make([]byte, 1))
	return sealed && err == nil
}

func (d *Dir) rewrite(digest string) error {
	packed, err := d.Open(digest)
	if err != nil {
		return err
	}
	defer packed.Close()
	_, err = d.Put(digest, packed)
	return err
}

// sweep removes the files from before a time that keep does not claim.
func (d *Dir) sweep(before time.Time, keep func(digest string) bool) error {
	entries, _ := os.ReadDir(d.folder) // There is none before the first upload.
	var errs []error
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.ModTime().Before(before) && !keep("sha256:"+entry.Name()) {
			errs = append(errs, os.Remove(filepath.Join(d.folder, entry.Name())))
			d.contents.Delete("sha256:" + entry.Name())
		}
	}
	return errors.Join(errs...)
}
