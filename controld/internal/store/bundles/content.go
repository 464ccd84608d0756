package bundles

import (
	"context"
	"sync"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/pkg/bundle"
)

// contents remembers the bundle.Content of each digest. It is worked out from
// the files, so it covers the bundles of every release.
type contents struct {
	// mu also keeps requests from unpacking bundles side by side.
	mu sync.Mutex
	of map[string]string
}

// Holding returns the digests of the cluster's bundles that have this bundle.Content.
func (r *Replicator) Holding(ctx context.Context, view state.View, content string) (digests []string, err error) {
	r.known.mu.Lock()
	defer r.known.mu.Unlock()
	stored := map[string]string{}
	for _, b := range state.Blobs.List(view) {
		found := r.known.of[b.Name]
		if found == "" && ctx.Err() == nil {
			if found, err = r.contentOf(ctx, b.Name); err != nil {
				// One lost bundle must not stop every apply.
				r.log.Warn("cannot read a bundle, so applying the same files will upload them again", "digest", b.Name, "error", err)
			}
		}
		if stored[b.Name] = found; found == content {
			digests = append(digests, b.Name)
		}
	}
	r.known.of = stored
	return digests, ctx.Err()
}

func (r *Replicator) contentOf(ctx context.Context, digest string) (string, error) {
	if err := r.Mend(ctx, digest); err != nil {
		return "", err
	}
	file, err := r.dir.Open(digest)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return bundle.Content(file)
}
