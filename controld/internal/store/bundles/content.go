package bundles

import (
	"context"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/pkg/bundle"
)

// Holding returns the digests of the cluster's bundles that have this bundle.Content.
func (r *Replicator) Holding(ctx context.Context, view state.View, content string) (digests []string, err error) {
	r.reading.Lock()
	defer r.reading.Unlock()
	for _, b := range state.Blobs.List(view) {
		if ctx.Err() != nil {
			break
		}
		if found, err := r.contentOf(ctx, b.Name); err != nil {
			// One lost bundle must not stop every apply.
			r.log.Warn("cannot read a bundle, so applying the same files will upload them again", "digest", b.Name, "error", err)
		} else if found == content {
			digests = append(digests, b.Name)
		}
	}
	return digests, ctx.Err()
}

// slowBytes is the packed size from which working out a Content would hold up a plan.
const slowBytes = 8 << 20

// learnContents reads the large bundles after a start, so that the first plan need not wait for them.
func (r *Replicator) learnContents(ctx context.Context, view state.View) {
	for _, b := range state.Blobs.List(view) {
		if b.Size >= slowBytes && ctx.Err() == nil {
			r.reading.Lock()
			_, _ = r.contentOf(ctx, b.Name) // Holding reports a failure.
			r.reading.Unlock()
		}
	}
}

// contentOf works from the file, so it covers the bundles of every release.
func (r *Replicator) contentOf(ctx context.Context, digest string) (string, error) {
	if known, ok := r.dir.contents.Load(digest); ok {
		return known.(string), nil
	}
	if err := r.Mend(ctx, digest); err != nil {
		return "", err
	}
	file, err := r.dir.Open(digest)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := bundle.Content(file)
	if err == nil {
		r.dir.contents.Store(digest, content)
	}
	return content, err
}
