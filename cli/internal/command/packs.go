package command

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/skein-fleet/skein/pkg/bundle"
	"github.com/skein-fleet/skein/pkg/client"
)

// packs holds packed bundles in temporary files, by digest.
type packs map[string]*os.File

// packError is a fault of the files or of this computer, and not of a server.
type packError struct{ error }

func (p packs) add(files *bundle.Files) (digest string, err error) {
	f, err := os.CreateTemp("", "skein-bundle-")
	if err != nil {
		return "", packError{err}
	}
	// Where an open file can be removed, nothing is left behind even by a kill.
	_ = os.Remove(f.Name())
	if digest, err = files.Pack(f); err != nil {
		discard(f)
		return "", packError{err}
	}
	if p[digest] != nil {
		discard(f)
	} else {
		p[digest] = f
	}
	return digest, nil
}

// findOrAdd returns the digest to use for some files. Packing is slow, and another
// Go may compress them to other bytes, so a stored bundle with those files wins,
// and current before any other.
func (p packs) findOrAdd(ctx context.Context, c *client.Client, files *bundle.Files, current string) (string, error) {
	content, err := files.Content()
	if err != nil {
		return "", packError{err}
	}
	same, err := c.FindBundles(ctx, content)
	switch {
	case err != nil:
		return "", fmt.Errorf("compare the bundle with the cluster's: %w", err)
	case slices.Contains(same, current):
		return current, nil
	case len(same) > 0:
		return same[0], nil
	}
	return p.add(files)
}

// upload sends the bundle with this digest, if it was packed here.
func (p packs) upload(ctx context.Context, c *client.Client, digest string) error {
	f := p[digest]
	if f == nil {
		return nil
	}
	size, err := f.Seek(0, io.SeekEnd)
	if err == nil {
		err = c.UploadBundle(ctx, digest, f, size)
	}
	if err != nil {
		return fmt.Errorf("upload the bundle: %w", err)
	}
	return nil
}

func (p packs) close() {
	for _, f := range p {
		discard(f)
	}
}

func discard(f *os.File) {
	_ = f.Close()
	_ = os.Remove(f.Name())
}
