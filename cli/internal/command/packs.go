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

func (p packs) add(dir string) (digest string, err error) {
	f, err := os.CreateTemp("", "skein-bundle-")
	if err != nil {
		return "", err
	}
	// Where an open file can be removed, nothing is left behind even by a kill.
	_ = os.Remove(f.Name())
	digest, err = bundle.Pack(dir, f)
	if err != nil || p[digest] != nil {
		discard(f)
		return digest, err
	}
	p[digest] = f
	return digest, nil
}

// knownAs returns the digest to use for the pack own. Another Go may compress
// the same files to other bytes, so a stored bundle with those files wins, and
// current before any other.
func (p packs) knownAs(ctx context.Context, c *client.Client, own, current string) (string, error) {
	if own == current {
		return own, nil
	}
	content, err := bundle.Content(io.NewSectionReader(p[own], 0, bundle.MaxPackedBytes))
	if err != nil {
		return "", err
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
	return own, nil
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
