// Package datadir owns a server's data folder: its lock, its cluster key and
// the identity that makes it a member.
package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// What the folder holds.
const (
	keyFile      = "cluster.key"
	identityFile = "identity"
	RaftFile     = "raft.db"
	Snapshots    = "snapshots"
	PeersFile    = "peers.json"
	Bundles      = "bundles"
	// AgentPackages keeps those that an upgrade removes while a machine may need them.
	AgentPackages = "agent-packages"
)

// ReplaceAdvice follows an error about files that cannot be mended.
const ReplaceAdvice = "remove this server from the cluster and join it afresh, or if it is the only one, restore a backup"

// Identity makes a server a member. It is kept apart from the log because a
// server needs it to reach the others before it can replay anything.
type Identity struct {
	ID string `json:"id"`
	// Lineage changes with each restore and recover. Only equals are peers.
	Lineage string `json:"lineage"`
	CACert  []byte `json:"caCert"`
	CAKey   []byte `json:"caKey"`

	Succession []state.Succession `json:"succession,omitempty" level:"2"`
	// Phase is that of a rotation of the CA, while two are in use.
	Phase    v1.RotationPhase `json:"phase,omitempty" level:"2"`
	NextCert []byte           `json:"nextCert,omitempty" level:"2"`
	NextKey  []byte           `json:"nextKey,omitempty" level:"2"`
}

// Dir is a data folder.
type Dir struct {
	path string
	lock *os.File

	Key *state.ClusterKey
	// Identity is as it was at the start. Trust has the CAs as they are now.
	Identity Identity
	trust    atomic.Pointer[Trust]
}

// Path returns the path of something in the folder.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

// Create locks a folder that holds no server, for init, join or restore to fill.
func Create(path string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("make the data folder: %w", err)
	}
	d := &Dir{path: path}
	for _, name := range []string{identityFile, RaftFile} {
		if _, err := os.Stat(d.Path(name)); !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s is already initialised; start the server with `skein-controld run`, or move the folder away to start over", path)
		}
	}
	return d, d.takeLock()
}

// Open locks and reads a folder that holds a server.
func Open(path string) (*Dir, error) {
	d, err := Peek(path)
	if err != nil {
		return nil, err
	}
	return d, d.takeLock()
}

// Peek reads the identity of a server that may be running.
func Peek(path string) (*Dir, error) {
	d := &Dir{path: path}
	sealed, err := os.ReadFile(d.Path(identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not initialised; run `skein-controld init` for a new cluster, or `skein-controld join` to add this server to one", path)
	} else if err != nil {
		return nil, err
	}
	if d.Key, err = ReadKey(d.Path(keyFile)); err != nil {
		return nil, err
	}
	if err := d.readSpares(); err != nil {
		return nil, err
	}
	plain, err := state.Unwrap(d.Key, "the server's identity", sealed)
	if err == nil {
		err = json.Unmarshal(plain, &d.Identity)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; if %s is the right one, copied from another server or your backup, this file is damaged: %s", d.Path(identityFile), err, keyFile, ReplaceAdvice)
	}
	trust, err := newTrust(d.Identity)
	d.trust.Store(trust)
	return d, err
}

// ReadKey reads a cluster key file.
func ReadKey(path string) (*state.ClusterKey, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the cluster key: %w; copy cluster.key from another server or from your backup", err)
	}
	key, err := state.ParseClusterKey(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; copy it from another server or from your backup", path, err)
	}
	return key, nil
}

func (d *Dir) takeLock() (err error) {
	if d.lock, err = os.Open(d.path); err != nil {
		return err
	}
	if err := syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		d.lock.Close()
		return fmt.Errorf("%s is locked by another skein-controld; stop that one first", d.path)
	}
	return nil
}

// Save writes the key and then the identity, which marks the folder initialised.
func (d *Dir) Save(key *state.ClusterKey, identity Identity) (err error) {
	d.Key, d.Identity = key, identity
	if err := d.write(keyFile, key.File()); err != nil {
		return err
	}
	return d.saveIdentity(identity)
}

func (d *Dir) saveIdentity(identity Identity) error {
	trust, err := newTrust(identity)
	if err != nil {
		return err
	}
	plain, err := json.Marshal(identity)
	if err != nil {
		return err
	}
	// A later format than it needs would keep the server from going back to the release before.
	if err := d.write(identityFile, state.Wrap(d.Key, level.Least(identity), plain)); err != nil {
		return err
	}
	d.trust.Store(trust)
	return nil
}

// write replaces a file durably.
func (d *Dir) write(name string, content []byte) error {
	if err := renameio.WriteFile(d.Path(name), content, 0o600, renameio.WithTempDir(d.path)); err != nil {
		return err
	}
	return d.lock.Sync()
}

// Discard removes what a failed init, join or restore wrote.
func (d *Dir) Discard() {
	for _, name := range []string{identityFile, spareFile, RaftFile, Snapshots, PeersFile, Bundles} {
		_ = os.RemoveAll(d.Path(name)) // The first failure is the one worth reporting.
	}
}

// GiveTo makes a user the owner of the folder and all in it.
func (d *Dir) GiveTo(uid, gid int) error {
	root, err := os.OpenRoot(d.path)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return root.Lchown(name, uid, gid)
	})
}

// Close releases the lock.
func (d *Dir) Close() error { return d.lock.Close() }
