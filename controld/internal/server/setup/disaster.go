package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/store/backup"
	"github.com/skein-fleet/skein/controld/internal/store/bundles"
	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/snapshot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/chans"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func readBackup(ctx context.Context, file backup.File, key *state.ClusterKey, putBlob func(string, io.Reader) error) (*state.Store, error) {
	content, err := file.Open(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	defer content.Close()
	store, err := snapshot.Read(content, key, putBlob)
	if _, named := errors.AsType[*snapshot.WrongKeyError](err); named {
		return nil, fmt.Errorf("%s: %w, and you gave key %s; give the cluster.key that was in use when it was taken", file, err, key.ID())
	} else if errors.Is(err, state.ErrUnsealed) {
		return nil, fmt.Errorf("%s: %w; you gave key %s, and this backup is too old to name its own, which is the one that was in use when it was taken", file, err, key.ID())
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return store, nil
}

// Verify reads all of a backup, and writes nothing.
func Verify(ctx context.Context, file backup.File, keyFile string) (*state.ClusterKey, *state.Store, error) {
	key, err := datadir.ReadKey(keyFile)
	if err != nil {
		return nil, nil, err
	}
	store, err := readBackup(ctx, file, key, bundles.Verify)
	return key, store, err
}

// Restore makes a frozen cluster of one from a backup, and returns what the backup holds.
func Restore(ctx context.Context, cfg *config.Config, file backup.File, keyFile, adminConfig string) (backup.Contents, error) {
	key, store, err := Verify(ctx, file, keyFile)
	if err != nil {
		return backup.Contents{}, fmt.Errorf("%w; nothing was restored", err)
	}
	if err := mayReplace(adminConfig, datadir.Identity{}.Trusting(state.ClusterOf(store.View()), state.Rotating(store.View()))); err != nil {
		return backup.Contents{}, err
	}
	return backup.ContentsOf(store.View(), nil), fill(cfg, func(dir *datadir.Dir) error {
		if len(state.Blobs.List(store.View())) > 0 {
			bundles := bundles.NewDir(dir.Path(datadir.Bundles), key)
			_, err := readBackup(ctx, file, key, func(digest string, r io.Reader) error {
				_, err := bundles.Put(digest, r)
				return err
			})
			if err != nil {
				return err
			}
		}
		c := new(*state.ClusterOf(store.View()))
		c.Epoch, c.Removed, c.Frozen = c.NextEpoch(time.Now()), nil, "it was restored from a snapshot, which may be older than what Linode holds"
		return found(cfg, dir, key, store, c, adminConfig, func(d *state.Draft) {
			empty(d, state.Servers)
			empty(d, state.Users)
			empty(d, state.JoinTokens)
			empty(d, state.Backups)
			if r := state.Rotating(d); r != nil && r.Status.Of == v1.RotatedKey { // This server has only the backup's key.
				empty(d, state.Rotations)
			} else if r := state.LastRotation(d); r != nil && r.Status.KeyUncopiedSince != nil { // The operator has just given the key.
				r = new(*r)
				r.Status.KeyUncopiedSince = nil
				state.Rotations.Put(d, r)
			}
			reason.WarnCluster(d, time.Now(), reason.Restored, "restored from a snapshot on server %s; earlier user credentials no longer work", cfg.Name)
		})
	})
}

func empty[T state.Record](d *state.Draft, table state.Table[T]) {
	for _, record := range table.List(d) {
		table.Delete(d, record.GetName())
	}
}

// Recover makes a stopped survivor a cluster of one, with all that it has.
func Recover(ctx context.Context, cfg *config.Config) error {
	dir, err := datadir.Open(cfg.DataDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	store, err := cluster.Replay(dir)
	if err != nil {
		return err
	}
	if name := liveLeader(ctx, dir, store.View()); name != "" {
		return fmt.Errorf("server %s is still part of a working cluster, and recovering would leave two in charge of one fleet; start this server instead", name)
	}
	// The new lineage comes first: a survivor whose membership has changed must
	// never talk to its old peers, even if it crashes halfway.
	identity := dir.Identity
	identity.Lineage = newID()
	if err := dir.Save(dir.Key, identity); err != nil {
		return err
	}
	err = cluster.Recover(dir, func(d *state.Draft) {
		for _, s := range state.Servers.List(d) {
			if s.Name != identity.ID {
				cluster.Expel(d, s.Name)
			}
		}
		c := new(*state.ClusterOf(d))
		c.Epoch = c.NextEpoch(time.Now())
		state.Clusters.Put(d, c)
		state.Servers.Put(d, new(cfg.Server(identity.ID)))
		reason.WarnCluster(d, time.Now(), reason.Recovered, "recovered from server %s alone; writes that it had not received are lost, so check `skein cluster strays`", cfg.Name)
	})
	if err != nil {
		return err
	}
	return giveToService(dir)
}

// liveLeader names a server that leads a quorum, or has gone on without this one.
func liveLeader(ctx context.Context, dir *datadir.Dir, view state.View) string {
	client := httpClient(peer.NewCredentials(dir, time.Minute).ClientConfig())
	book := peer.LoadBook(dir.Path(datadir.PeersFile), slog.Default())
	others := slices.DeleteFunc(state.Servers.List(view), func(s *state.Server) bool { return s.Name == dir.Identity.ID })
	for s, err := range chans.Each(others, func(s *state.Server) error {
		_, err := peer.Post[uint64](ctx, client, cmp.Or(book.Address(s.Name), s.Address(s.Ports.Raft)), cluster.ReadIndexPath, struct{}{})
		return err
	}) {
		if err == nil || peer.Refusal(err).Code == http.StatusGone {
			return s.Title
		}
	}
	return ""
}
