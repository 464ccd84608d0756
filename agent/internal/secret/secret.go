// Package secret keeps Secrets' files on the machine. No file is ever open to
// more than its order asks: one whose user or group is missing stays private.
// A file that is no longer wanted is overwritten before it is removed.
package secret

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/skein-fleet/skein/internal/agentproto"
)

// Keeper writes the files of one machine.
type Keeper struct {
	// StateDir is where a relative path starts.
	StateDir string
	// Confine, if set, is the only folder that may be written in.
	Confine string
	// Places are the files that may hold a Secret. Remember is given each new
	// list, which names a file before it is written.
	Places   []Place
	Remember func([]Place)

	// placed holds each file that was written just as ordered.
	placed map[string]agentproto.SecretFile
}

// Trouble is what keeps files from being as ordered.
type Trouble struct {
	// Unwritten is set if a file could not be written.
	Unwritten error
	// Unowned is set while a file waits for its user or group to exist.
	Unowned error
	// Unremoved is set if a file could not be removed. That keeps no run from working.
	Unremoved error
}

// Err joins the kinds that keep a run from using a Secret.
func (t Trouble) Err() error { return errors.Join(t.Unwritten, t.Unowned) }

// Keep writes each file that is new, changed, overwritten or gone. With beforeTurn, it
// leaves a rolled file that exists as it is.
func (k *Keeper) Keep(files []agentproto.SecretFile, beforeTurn bool) (trouble Trouble) {
	placed := map[string]agentproto.SecretFile{}
	for _, file := range files {
		_, err := os.Lstat(k.path(file))
		if last, known := k.placed[file.Path]; err == nil && (beforeTurn && file.Roll || reflect.DeepEqual(last, file) && !overwritten(k.path(file), file.Data)) {
			if known {
				placed[file.Path] = last
			}
			k.recognise(file)
			continue
		}
		want, absent, err := accessOf(file)
		if err == nil {
			err = k.write(file, want)
		}
		switch {
		case err != nil:
			trouble.Unwritten = errors.Join(trouble.Unwritten, fmt.Errorf("write the Secret at %s: %w", file.Path, err))
		case absent == "":
			placed[file.Path] = file
		case trouble.Unowned == nil:
			trouble.Unowned = fmt.Errorf("the Secret at %s is for %s, which this machine lacks; create it in the bundle, or correct config.secrets",
				file.Path, absent)
		}
	}
	k.placed = placed
	return trouble
}

func (k *Keeper) write(file agentproto.SecretFile, want access) error {
	path := k.path(file)
	if err := MakeFolder(filepath.Dir(path), k.Confine); err != nil {
		return err
	}
	place, err := k.placeOf(file)
	if err != nil {
		return err
	}
	before := k.Places
	var former *os.File
	// Opening a file that stays would wake whatever watches it.
	if slices.Contains(before, place) && !inPlace(path, file.Data, want) {
		if former, _ = openOwn(path); former != nil { // What cannot be overwritten is still replaced.
			defer former.Close()
		}
	}
	k.learn(place)
	if err := write(path, file.Data, want, k.Confine); err != nil {
		k.remember(before) // Whatever is there is not this Secret.
		return err
	}
	if former != nil {
		retire(former, place.Real)
	}
	return nil
}

// AsOnDisk gives files, whose values may be out of date, those that the machine has.
// A rolled value needs no such care, since it belongs to the config's id.
func (k *Keeper) AsOnDisk(files []agentproto.SecretFile) []agentproto.SecretFile {
	files = slices.Clone(files)
	for i, file := range files {
		// The folder's owner could have left a link to a file that it may not read.
		if data, err := readRegular(k.path(file)); err == nil && !file.Roll {
			files[i].Data = data
		}
	}
	return files
}

// Held returns what the machine holds at each known place, and at the path of each of these files.
func (k *Keeper) Held(files ...agentproto.SecretFile) (held []agentproto.SecretFile) {
	var paths []string
	for _, place := range k.Places {
		paths = append(paths, place.Real)
	}
	for _, file := range files {
		paths = append(paths, k.path(file))
	}
	for _, path := range paths {
		if data, err := readRegular(path); err == nil {
			held = append(held, agentproto.SecretFile{Path: path, Data: data})
		}
	}
	return held
}

func (k *Keeper) path(file agentproto.SecretFile) string {
	if filepath.IsAbs(file.Path) {
		return filepath.Clean(file.Path)
	}
	return filepath.Join(k.StateDir, file.Path)
}
