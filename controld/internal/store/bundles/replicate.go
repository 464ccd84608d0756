package bundles

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/chans"
	"github.com/skein-fleet/skein/pkg/bundle"
)

// copyTimeout allows the largest bundle about 1.2 Mbit/s.
const copyTimeout = 30 * time.Minute

// Replicator keeps this server's bundles in step with the cluster's.
type Replicator struct {
	dir     *Dir
	node    *cluster.Node
	log     *slog.Logger
	fetches singleflight.Group
	added   <-chan struct{}
	// reading keeps requests from unpacking bundles side by side.
	reading sync.Mutex
}

type pull struct{ Digest, From string }

// NewReplicator also serves bundles to the other servers.
func NewReplicator(dir *Dir, node *cluster.Node) *Replicator {
	r := &Replicator{dir: dir, node: node, log: node.Log, added: cluster.Watch[*state.Blob](node)}
	node.Network.Mux.HandleFunc("GET /bundles/{digest}", func(w http.ResponseWriter, req *http.Request) {
		file, err := dir.Open(req.PathValue("digest"))
		if err != nil {
			http.NotFound(w, req)
			return
		}
		defer file.Close()
		Send(w, file)
	})
	peer.Handle(node.Network, "/pull-bundle", func(ctx context.Context, p pull) (struct{}, error) {
		return struct{}{}, r.fetchFrom(ctx, p.From, p.Digest)
	})
	return r
}

// Upload returns once a majority of the voters has the bundle on disk.
func (r *Replicator) Upload(ctx context.Context, digest string, body io.Reader, kind bundle.Kind) (int64, error) {
	size, err := r.dir.put(digest, body, kind)
	if err != nil {
		return 0, err
	}
	err = r.node.Majority(func(id string) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), copyTimeout)
		defer cancel()
		_, err := peer.Call[struct{}](ctx, r.node.Network, id, "/pull-bundle", pull{digest, r.node.Self.Name})
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("copy the bundle to a majority of servers: %w", err)
	}
	return size, nil
}

// Open fetches the bundle from another server first if this one lacks it.
func (r *Replicator) Open(ctx context.Context, digest string) (io.ReadCloser, error) {
	if file, err := r.dir.Open(digest); err == nil {
		return file, nil
	}
	_, err, _ := r.fetches.Do(digest, func() (any, error) {
		err := fmt.Errorf("no server has bundle %s", digest)
		for id := range r.node.Network.Book.All() {
			if err = r.fetchFrom(ctx, id, digest); err == nil {
				break
			}
		}
		return nil, err
	})
	if err != nil {
		return nil, err
	}
	return r.dir.Open(digest)
}

// Mend makes sure that this server has a sound copy of a bundle.
func (r *Replicator) Mend(ctx context.Context, digest string) error {
	if r.dir.dropIfDamaged(digest) {
		r.log.Warn("a bundle was damaged on disk; fetching it again", "digest", digest)
	}
	file, err := r.Open(ctx, digest)
	if err != nil {
		return err
	}
	return file.Close()
}

// MendAll comes before a backup, in which a damaged bundle would come to light
// only at the restore. It returns the digests of those that no server could give.
func (r *Replicator) MendAll(ctx context.Context, view state.View) (lost []string, err error) {
	for _, b := range state.Blobs.List(view) {
		if r.dir.check(b.Name) == nil {
			continue
		}
		if err = r.Mend(ctx, b.Name); err == nil {
			err = r.dir.check(b.Name) // Mend keeps a file that the disk fails to read.
		}
		if err != nil && ctx.Err() == nil {
			r.log.Warn("a bundle is missing or damaged here, and no other server gave it", "digest", b.Name, "error", err)
			lost = append(lost, b.Name)
		}
	}
	return lost, ctx.Err()
}

func (r *Replicator) fetchFrom(ctx context.Context, id, digest string) error {
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	resp, err := r.node.Network.Send(ctx, id, http.MethodGet, "/bundles/"+digest, nil, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("fetch bundle %s: %s", digest, resp.Status)
	}
	_, err = r.dir.Put(digest, resp.Body)
	return err
}

// Run fetches the bundles that this server lacks, and removes those that the
// cluster has dropped.
func (r *Replicator) Run(ctx context.Context) {
	for ctx.Err() == nil {
		// Only an up-to-date view may say that a file is not needed.
		wait := time.Second
		if view, err := r.node.Sync(ctx); err == nil {
			wait = time.Minute
			r.catchUp(ctx, view)
			r.learnContents(ctx, view)
		}
		chans.WaitAtMost(ctx, r.added, wait)
	}
}

func (r *Replicator) catchUp(ctx context.Context, view state.View) {
	for _, b := range state.Blobs.List(view) {
		if file, err := r.Open(ctx, b.Name); err == nil {
			file.Close()
		} else if ctx.Err() == nil {
			r.log.Warn("cannot fetch a bundle yet", "digest", b.Name, "error", err)
		}
	}
	if err := r.dir.Reseal(); err != nil {
		r.log.Warn("cannot encrypt a bundle with the current cluster key yet", "error", err)
	}
	if err := r.dir.sweep(time.Now().Add(-plan.BlobGrace), func(digest string) bool { return state.Blobs.Get(view, digest) != nil }); err != nil {
		r.log.Warn("cannot remove an unused bundle", "error", err)
	}
}
