package secret

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/skein-fleet/skein/internal/agentproto"
)

// Place is where a Secret was written.
type Place struct {
	// Path is as it was ordered, and Real is where that led, through any links.
	Path string `json:"path"`
	Real string `json:"real"`
}

func (k *Keeper) placeOf(file agentproto.SecretFile) (Place, error) {
	path := k.path(file)
	dir, err := filepath.EvalSymlinks(filepath.Dir(path))
	return Place{Path: file.Path, Real: filepath.Join(dir, filepath.Base(path))}, err
}

func (k *Keeper) learn(place Place) {
	if !slices.Contains(k.Places, place) {
		k.remember(append(slices.Clone(k.Places), place))
	}
}

func (k *Keeper) remember(places []Place) {
	if !slices.Equal(places, k.Places) {
		k.Places = places
		k.Remember(places)
	}
}

// recognise learns of a file that an earlier release wrote. One with other
// content may be the machine's own, which a Secret has yet to replace.
func (k *Keeper) recognise(file agentproto.SecretFile) {
	place, err := k.placeOf(file)
	if err != nil || slices.Contains(k.Places, place) {
		return
	}
	if data, err := readRegular(place.Real); err == nil && bytes.Equal(data, file.Data) {
		k.learn(place)
	}
}

// Prune removes each file that is neither among files nor at one of the spared paths.
func (k *Keeper) Prune(files []agentproto.SecretFile, spared []string) error {
	files = slices.Clone(files)
	for _, path := range spared {
		files = append(files, agentproto.SecretFile{Path: path})
	}
	paths, reals := map[string]bool{}, map[string]bool{}
	for _, file := range files {
		paths[file.Path] = true
		if place, err := k.placeOf(file); err == nil {
			reals[place.Real] = true
		}
	}
	return k.removeAll(func(place Place) bool { return paths[place.Path] || reals[place.Real] })
}

// Wipe removes every file that was written, and those of the orders, which an earlier release may have written.
func (k *Keeper) Wipe(files []agentproto.SecretFile) error {
	for _, file := range files {
		if place, err := k.placeOf(file); err == nil && !isAbsent(place.Real) {
			k.learn(place)
		}
	}
	k.placed = nil
	return k.removeAll(func(Place) bool { return false })
}

func (k *Keeper) removeAll(stays func(Place) bool) (failures error) {
	var left []Place
	for _, place := range k.Places {
		if stays(place) {
			left = append(left, place)
		} else if err := k.remove(place); err != nil {
			left = append(left, place)
			failures = errors.Join(failures, fmt.Errorf("remove the Secret at %s: %w", place.Path, err))
		}
	}
	k.remember(left)
	return failures
}

func (k *Keeper) remove(place Place) error {
	if k.Confine != "" {
		confine, err := filepath.EvalSymlinks(k.Confine)
		if err != nil {
			return err
		}
		if inside, err := filepath.Rel(confine, place.Real); err != nil || !filepath.IsLocal(inside) {
			return nil //nolint:nilerr // A confined agent wrote nothing there.
		}
	}
	return shred(place.Real)
}
