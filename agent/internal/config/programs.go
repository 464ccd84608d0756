package config

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/pkg/bundle"
)

// Programs is a cache of the bundles that applications run from. Its one caller says which stay.
type Programs struct{ cache cache }

// NewPrograms returns the cache in dir.
func NewPrograms(dir string, fetch func(context.Context, string, func(io.Reader) error) error, log *output.Log) Programs {
	return Programs{cache{dir: dir, fetch: fetch, log: log}}
}

// Ensure fetches a program that is missing or damaged, and returns its folder.
func (p Programs) Ensure(ctx context.Context, digest string) (string, error) {
	_, err := p.cache.ensure(ctx, digest)
	return p.cache.path(digest), err
}

// List returns the digests of the programs that are there.
func (p Programs) List() (digests []string) {
	entries, _ := os.ReadDir(p.cache.dir) // There is none before the first program.
	for _, entry := range entries {
		if digest := "sha256:" + entry.Name(); bundle.ValidDigest(digest) {
			digests = append(digests, digest)
		}
	}
	return digests
}

// Remove removes a program, and whatever an agent that was killed left half done.
func (p Programs) Remove(digest string) error {
	// Without its sums, what is left of a folder is not taken as whole.
	if err := errors.Join(os.RemoveAll(p.cache.path(digest)+sumsSuffix), os.RemoveAll(p.cache.path(digest))); err != nil {
		return err
	}
	var err error
	entries, _ := os.ReadDir(p.cache.dir)
	for _, entry := range entries {
		if !bundle.ValidDigest("sha256:" + strings.TrimSuffix(entry.Name(), sumsSuffix)) {
			err = errors.Join(err, os.RemoveAll(p.cache.path(entry.Name())))
		}
	}
	return err
}
