// Package setup owns the one-off commands that make a server: init, join,
// restore and recover, and the way back in for a locked-out admin.
package setup

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/google/renameio/v2"

	"github.com/skein-fleet/skein/controld/internal/api/auth"
	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/internal/gossip"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

// FirstAdmin is the user that init and restore make.
const FirstAdmin = "admin"

// serviceUser is who the package's unit runs the server as.
const serviceUser = "skein"

func newID() string {
	id := make([]byte, 6)
	_, _ = rand.Read(id) // It never fails.
	return hex.EncodeToString(id)
}

// fill locks an empty data folder and leaves it either filled or empty.
func fill(cfg *config.Config, with func(*datadir.Dir) error) error {
	dir, err := datadir.Create(cfg.DataDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := with(dir); err != nil {
		dir.Discard()
		return err
	}
	return giveToService(dir)
}

// ServiceAccount returns the packaged unit's user, if there is one and root is
// setting up for it.
func ServiceAccount() *user.User {
	if os.Geteuid() != 0 {
		return nil
	}
	account, _ := user.Lookup(serviceUser) // There is none without the package.
	return account
}

// giveToService lets the unit use what root has made.
func giveToService(dir *datadir.Dir) error {
	account := ServiceAccount()
	if account == nil {
		return nil
	}
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	return dir.GiveTo(uid, gid)
}

// Init makes a new cluster of one, and returns its id.
func Init(cfg *config.Config, adminConfig string) (string, error) {
	c := &state.Cluster{ID: newID(), Epoch: 1, Level: level.Newest, GossipKeys: [][]byte{gossip.NewKey()}}
	return c.ID, fill(cfg, func(dir *datadir.Dir) (err error) {
		if c.CACert, c.CAKey, err = certs.NewCA(c.ID, time.Now()); err != nil {
			return err
		}
		if err := mayReplace(adminConfig, datadir.Identity{CACert: c.CACert}); err != nil {
			return err
		}
		return found(cfg, dir, state.NewClusterKey(), state.NewStore(), c, adminConfig, func(*state.Draft) {})
	})
}

// found makes this server the first of a cluster with the given state, and gives it an admin.
func found(cfg *config.Config, dir *datadir.Dir, key *state.ClusterKey, store *state.Store, c *state.Cluster, adminConfig string, edit func(*state.Draft)) error {
	self := cfg.Server(newID())
	admin, token, err := auth.NewUser(v1.UserRequest{Name: FirstAdmin, Role: v1.RoleAdmin}, time.Now())
	if err != nil {
		return err
	}
	err = cluster.Seed(dir, key, self.Name, store, func(d *state.Draft) {
		state.Clusters.Put(d, c)
		edit(d)
		state.Servers.Put(d, &self)
		state.Users.Put(d, admin)
	})
	if err != nil {
		return err
	}
	if err := writeAdminConfig(adminConfig, auth.Kubeconfig(store.View(), &self, admin.Name, token)); err != nil {
		return err
	}
	return dir.Save(key, datadir.Identity{ID: self.Name, Lineage: newID()}.Trusting(c, state.Rotating(store.View())))
}

// mayReplace allows a new admin config in the place of nothing, or of a config
// for the cluster that has, or had, the CA in it.
func mayReplace(path string, cluster datadir.Identity) error {
	own := [][]byte{cluster.CACert, cluster.NextCert}
	for _, s := range cluster.Succession {
		own = append(own, s.Former)
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	old, _ := client.LoadConfig(path) // What cannot be read has no CA.
	if block, _ := pem.Decode(old.CA); block == nil || !slices.ContainsFunc(own, func(ca []byte) bool { return bytes.Equal(block.Bytes, ca) }) {
		return fmt.Errorf("%s exists, and may be the only way into another cluster; give another path with --admin-config", path)
	}
	return nil
}

func writeAdminConfig(path string, content []byte) error {
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = renameio.WriteFile(path, content, 0o600, renameio.WithStaticPermissions(0o600))
	}
	if err != nil {
		return fmt.Errorf("write the admin's config: %w", err)
	}
	return nil
}
