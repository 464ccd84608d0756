package backup

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Contents is what goes into a backup.
type Contents struct {
	// View has no record of the lost bundles. So every release can restore the
	// backup, and the restored cluster asks for them at the next apply.
	View state.View
	// Lacking gives, for each digest that is left out, the objects that name it.
	Lacking map[string][]string
}

// ContentsOf returns the contents of a backup of a state, less the bundles that are lost.
func ContentsOf(view state.View, lost []string) Contents {
	c := Contents{View: view, Lacking: map[string][]string{}}
	if len(lost) > 0 {
		c.View = view.Within(func(_ state.Reader, r state.Record) bool {
			_, isBlob := r.(*state.Blob)
			return !isBlob || !slices.Contains(lost, r.GetName())
		})
	}
	need := func(digest, user string) {
		if state.Blobs.Get(c.View, digest) == nil && !slices.Contains(c.Lacking[digest], user) {
			c.Lacking[digest] = append(c.Lacking[digest], user)
		}
	}
	for _, b := range state.Bundles.List(view) {
		need(b.Spec.Digest, v1.RefOf(b).String())
	}
	for _, h := range state.Histories.List(view) {
		for _, rev := range h.Revisions {
			for _, digest := range revision.BundlesIn(&rev.Template.Spec) {
				need(digest, fmt.Sprintf("revision %d of %s", rev.Number, h.Name))
			}
		}
	}
	for _, m := range state.Machines.List(view) {
		for _, digest := range revision.BundlesIn(&m.Spec.TemplateSpec) {
			if c.Lacking[digest] == nil {
				need(digest, v1.RefOf(m).String())
			}
		}
	}
	return c
}

// Lacks describes each bundle that is left out. It is nil for a whole backup.
func (c Contents) Lacks() (lines []string) {
	for _, digest := range slices.Sorted(maps.Keys(c.Lacking)) {
		lines = append(lines, "bundle "+digest+" of "+reason.Names(c.Lacking[digest]))
	}
	return lines
}

// lostSince returns the record's LostSince after a backup with these contents, given the name that it has.
func (c Contents) lostSince(earlier map[string]string, name string) (names map[string]string) {
	if len(c.Lacking) == 0 {
		return nil
	}
	names = map[string]string{}
	for digest := range c.Lacking {
		names[digest] = cmp.Or(earlier[digest], name)
	}
	return names
}
