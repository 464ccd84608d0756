package setup

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/blob"
	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/config"
	"github.com/skein-fleet/skein/controld/internal/datadir"
	"github.com/skein-fleet/skein/controld/internal/peer"
	"github.com/skein-fleet/skein/controld/internal/snapshot"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func announce(d *state.Draft, reason, message string) {
	d.Emit(time.Now(), v1.Event{Type: v1.EventWarning, InvolvedObject: state.ClusterOf(d).Ref(), Reason: reason, Message: message})
}

// Restore makes a frozen cluster of one from a backup, and returns how many machines it has.
func Restore(cfg *config.Config, snapshotFile, keyFile, adminConfig string) (int, error) {
	key, err := datadir.ReadKey(keyFile)
	if err != nil {
		return 0, err
	}
	read := func(putBlob func(string, io.Reader) error) (*state.Store, error) {
		file, err := os.Open(snapshotFile)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		store, err := snapshot.Read(file, key, putBlob)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; nothing was restored", snapshotFile, err)
		}
		return store, nil
	}
	// All of it is checked before anything is written.
	store, err := read(func(string, io.Reader) error { return nil })
	if err != nil {
		return 0, err
	}
	if err := mayReplace(adminConfig, state.ClusterOf(store.View()).CACert); err != nil {
		return 0, err
	}
	return len(state.Machines.List(store.View())), fill(cfg, func(dir *datadir.Dir) error {
		if len(state.Blobs.List(store.View())) > 0 {
			_, err := read(func(digest string, r io.Reader) error {
				_, err := blob.Dir(dir.Path(datadir.Bundles)).Put(digest, r)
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
			announce(d, "Restored", "restored from a snapshot on server "+cfg.Name+"; every earlier user credential is void")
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
		announce(d, "Recovered", "recovered from server "+cfg.Name+" alone; writes that it had not received are lost, so check `skein cluster strays`")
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
	answers := make(chan string, len(others))
	for _, s := range others {
		go func() {
			address := cmp.Or(book.Address(s.Name), s.Address(s.Ports.Raft))
			if _, err := peer.Post[uint64](ctx, client, address, cluster.ReadIndexPath, struct{}{}); err == nil || peer.Refusal(err).Code == http.StatusGone {
				answers <- s.Title
			} else {
				answers <- ""
			}
		}()
	}
	for range others {
		if name := <-answers; name != "" {
			return name
		}
	}
	return ""
}
