package config

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/skein-fleet/skein/agent/internal/engine"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/pkg/bundle"
)

const (
	setupSuffix = ".setup"
	sumsSuffix  = ".sums"
	// spareBundles are kept beside the machine's own: enough for an undo and a dry run.
	spareBundles = 2
)

var errWrongDigest = errors.New("what the server sent does not match the bundle's digest")

// cache is a folder of unpacked bundles. One appears under its digest only
// when it is whole and verified.
type cache struct {
	dir   string
	fetch func(ctx context.Context, digest string, keep func(io.Reader) error) error
	log   *output.Log
}

func (c cache) path(digest string) string {
	return filepath.Join(c.dir, strings.TrimPrefix(digest, "sha256:"))
}

// ensure fetches a bundle that is missing or damaged, and returns its sums.
func (c cache) ensure(ctx context.Context, digest string) (sums, error) {
	if !bundle.ValidDigest(digest) {
		return nil, fmt.Errorf("%q is not a bundle's digest", digest)
	}
	dir := c.path(digest)
	if known, err := readSums(dir); err == nil && len(known) > 0 && len(known.differing(dir)) == 0 {
		return known, os.Chtimes(dir, time.Time{}, time.Now()) // The folder's time records its last use.
	}
	if err := c.refresh(ctx, digest); err != nil {
		return nil, err
	}
	return readSums(dir)
}

func (c cache) refresh(ctx context.Context, digest string) error {
	if err := os.MkdirAll(c.dir, 0o755); err != nil {
		return err
	}
	packed, err := os.CreateTemp(c.dir, "download-")
	if err != nil {
		return err
	}
	defer os.Remove(packed.Name())
	defer packed.Close()
	err = c.fetch(ctx, digest, func(body io.Reader) error { return download(packed, body, digest) })
	if _, local := errors.AsType[*fs.PathError](err); local || errors.Is(err, errWrongDigest) {
		return fmt.Errorf("fetch the bundle: %w", err)
	}
	if err != nil {
		// Servers that are away say nothing about the code, so this is no failure of it.
		return &engine.BusyError{Reason: "cannot fetch the bundle yet: " + err.Error()}
	}
	return c.unpack(packed, digest)
}

func download(to *os.File, body io.Reader, digest string) error {
	sum := sha256.New()
	size, err := io.Copy(io.MultiWriter(io.NewOffsetWriter(to, 0), sum), io.LimitReader(body, bundle.MaxProgramPackedBytes+1))
	if err != nil {
		return err
	}
	if bundle.Digest(sum) != digest {
		return errWrongDigest
	}
	return to.Truncate(size) // An earlier try may have written more.
}

func (c cache) unpack(packed io.Reader, digest string) error {
	dir := c.path(digest)
	partial := dir + ".partial"
	defer os.RemoveAll(partial)
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	if err := bundle.Unpack(packed, partial); err != nil {
		return fmt.Errorf("unpack the bundle: %w", err)
	}
	fresh, err := sumsOf(partial)
	if err := cmp.Or(err, syncAll(partial)); err != nil {
		return err
	}
	if _, err := os.Stat(dir); err != nil {
		return cmp.Or(os.RemoveAll(dir+setupSuffix), os.Rename(partial, dir), fresh.write(dir))
	}
	mended, err := fresh.mend(dir, partial)
	if mended > 0 {
		c.log.Printf(output.Config, "the bundle was damaged or changed on disk; files fetched again: %d", mended)
		err = errors.Join(err, os.RemoveAll(dir+setupSuffix))
	}
	return cmp.Or(err, fresh.write(dir))
}

// syncAll keeps a power cut from leaving empty files under a verified name.
func syncAll(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(syscall.Fdatasync(int(file.Fd())), file.Close())
	})
}

// prune removes all but the current bundle and those used last.
func (c cache) prune(current string) error {
	entries, err := os.ReadDir(c.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	own := filepath.Base(c.path(current))
	var others []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && entry.Name() != own && bundle.ValidDigest("sha256:"+entry.Name()) {
			others = append(others, info)
		}
	}
	slices.SortFunc(others, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	keep := map[string]bool{own: true}
	for _, info := range others[:min(len(others), spareBundles)] {
		keep[info.Name()] = true
	}
	for _, entry := range entries {
		if !keep[strings.TrimSuffix(strings.TrimSuffix(entry.Name(), setupSuffix), sumsSuffix)] {
			err = errors.Join(err, c.remove(entry.Name()))
		}
	}
	return err
}

// remove renames first, so that a half-removed bundle is never taken as whole.
func (c cache) remove(name string) error {
	doomed := filepath.Join(c.dir, name+".old")
	if err := os.Rename(filepath.Join(c.dir, name), doomed); err != nil {
		return err
	}
	return os.RemoveAll(doomed)
}
