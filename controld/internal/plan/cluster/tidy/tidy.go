// Package tidy decides how long records and bundles are kept.
package tidy

import (
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// How long things are kept.
const (
	tombstoneLife = 30 * 24 * time.Hour
	runLife       = 24 * time.Hour
	runsKept      = 20
)

// Subject is planned to tidy up.
var Subject = plan.Subject{Kind: "tidy"}

// Planner tidies whenever Subject is planned.
func Planner() plan.Planner {
	return plan.Planner{Kind: Subject.Kind, Plan: func(d *state.Draft, w *plan.World, _ string) plan.Next {
		Tidy(d, w.Now)
		return plan.Next{}
	}}
}

// Tidy drops records whose time is up, and bundles that nothing needs.
func Tidy(d *state.Draft, now time.Time) {
	for _, t := range state.Tombstones.List(d) {
		if now.Sub(t.At) > tombstoneLife {
			state.Tombstones.Delete(d, t.Name)
		}
	}
	for _, s := range state.Strays.List(d) {
		if now.Sub(s.At) > tombstoneLife {
			state.Strays.Delete(d, s.Name)
		}
	}
	for _, t := range state.JoinTokens.List(d) {
		if now.After(t.ExpiresAt) {
			state.JoinTokens.Delete(d, t.Name)
		}
	}
	for _, j := range state.FormerJoins.List(d) {
		if m := state.MachineByUID(d, j.Name); m == nil || m.Status.Agent != nil {
			state.FormerJoins.Delete(d, j.Name)
		}
	}
	done := slices.DeleteFunc(state.Runs.List(d), func(r *v1.ConfigRun) bool { return r.Status.CompletedAt == nil })
	slices.SortStableFunc(done, func(a, b *v1.ConfigRun) int { return b.Status.CompletedAt.Compare(a.Status.CompletedAt.Time) })
	for i, run := range done {
		// Whoever started a run gets a minute to read it, however many there are.
		if age := now.Sub(run.Status.CompletedAt.Time); age > runLife || i >= runsKept && age > time.Minute {
			state.Runs.Delete(d, run.Name)
		}
	}
	old := slices.DeleteFunc(state.Blobs.List(d), func(b *state.Blob) bool { return now.Sub(b.UploadedAt) < plan.BlobGrace })
	if len(old) == 0 {
		return
	}
	needed := neededBundles(d)
	for _, blob := range old {
		if !needed[blob.Name] {
			state.Blobs.Delete(d, blob.Name)
		}
	}
}

func neededBundles(r state.Reader) map[string]bool {
	needed := map[string]bool{}
	add := func(spec *v1.TemplateSpec) {
		for _, digest := range revision.BundlesIn(spec) {
			needed[digest] = true
		}
	}
	for _, bundle := range state.Bundles.List(r) {
		needed[bundle.Spec.Digest] = true
	}
	for _, run := range state.Runs.List(r) {
		needed[run.Spec.Bundle.Digest] = needed[run.Spec.Bundle.Digest] || run.Status.CompletedAt == nil
	}
	for _, h := range state.Histories.List(r) {
		for _, rev := range h.Revisions {
			add(&rev.Template.Spec)
		}
	}
	for _, m := range state.Machines.List(r) {
		add(&m.Spec.TemplateSpec)
	}
	return needed
}
