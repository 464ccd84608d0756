package datadir

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// spareFile holds, one to a line, the other keys that a rotation needs.
const spareFile = "cluster.key.spare"

func (d *Dir) readSpares() error {
	data, err := os.ReadFile(d.Path(spareFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	keys := d.Key.Ring()
	for line := range bytes.Lines(data) {
		key, err := state.ParseClusterKey(line)
		if err != nil {
			return fmt.Errorf("%s: %w; copy it from another server", d.Path(spareFile), err)
		}
		keys = with(keys, key)
	}
	d.Key.Become(keys)
	return err
}

func with(keys []*state.ClusterKey, more ...*state.ClusterKey) []*state.ClusterKey {
	for _, key := range more {
		if !slices.ContainsFunc(keys, func(k *state.ClusterKey) bool { return k.ID() == key.ID() }) {
			keys = append(keys, key)
		}
	}
	return keys
}

// KeepKey stores a key that this server will be told to use.
func (d *Dir) KeepKey(key *state.ClusterKey) error {
	keys := with(d.Key.Ring(), key)
	var file []byte
	for _, k := range keys { // The present one too, since cluster.key is about to be replaced.
		file = append(file, k.File()...)
	}
	if err := d.write(spareFile, file); err != nil {
		return err
	}
	d.Key.Become(keys)
	return nil
}

// UseKey makes a kept key the one that seals. It can be repeated after a crash at any point.
func (d *Dir) UseKey(id string) error {
	keys := d.Key.Ring()
	i := slices.IndexFunc(keys, func(k *state.ClusterKey) bool { return k.ID() == id })
	if i < 0 {
		return fmt.Errorf("it lacks key %s; copy %s from another server, and restart it", id, spareFile)
	}
	if err := d.write(keyFile, keys[i].File()); err != nil {
		return err
	}
	d.Key.Become(with([]*state.ClusterKey{keys[i]}, keys...))
	return d.saveIdentity(d.Trust().Identity)
}

// DropSpares forgets every key but the one in use.
func (d *Dir) DropSpares() error {
	if err := os.Remove(d.Path(spareFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	d.Key.Become(d.Key.Ring()[:1])
	return d.lock.Sync()
}
