package plan

import (
	"bytes"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/gossip"
)

// How long things are kept.
const (
	tombstoneLife = 30 * 24 * time.Hour
	runLife       = 24 * time.Hour
	runsKept      = 20
	// BlobGrace leaves time between an upload and the apply that refers to it.
	BlobGrace = time.Hour
)

// Tidy drops records whose time is up, and bundles that nothing needs.
func Tidy(d *state.Draft, now time.Time) {
	for _, t := range state.Tombstones.List(d) {
		if now.Sub(t.At) > tombstoneLife {
			state.Tombstones.Delete(d, t.Name)
		}
	}
	for _, t := range state.JoinTokens.List(d) {
		if now.After(t.ExpiresAt) {
			state.JoinTokens.Delete(d, t.Name)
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
	old := slices.DeleteFunc(state.Blobs.List(d), func(b *state.Blob) bool { return now.Sub(b.UploadedAt) < BlobGrace })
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
	add := func(c *v1.Config) {
		if c != nil {
			needed[c.Resolved.Digest] = true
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
			add(rev.Template.Spec.Config)
		}
	}
	for _, m := range state.Machines.List(r) {
		add(m.Spec.Config)
	}
	return needed
}

// RotateGossip takes a key rotation one stage on, once every agent in touch has
// the last: first all accept the new key, then all use it, then the old one goes.
// An agent that is away gets the keys over its link when it returns.
func RotateGossip(d *state.Draft, w *World) {
	cluster := new(*state.ClusterOf(d))
	keyring := gossip.KeyringID(cluster.GossipKeys)
	for _, m := range state.Machines.List(d) {
		if m.Status.Agent == nil || lifecycle.Silent(m) {
			continue
		}
		if r := w.seen(m).Report; r == nil || r.GossipKeys != "" && r.GossipKeys != keyring {
			return
		}
	}
	if keys := cluster.GossipKeys; bytes.Equal(keys[0], cluster.NextGossipKey) {
		cluster.GossipKeys, cluster.NextGossipKey = keys[:1], nil
		d.Emit(w.Now, v1.Event{Type: v1.EventNormal, InvolvedObject: cluster.Ref(), Reason: "GossipKeyRotated", Message: "the old gossip key is no longer accepted"})
	} else {
		cluster.GossipKeys = [][]byte{cluster.NextGossipKey, keys[0]}
	}
	state.Clusters.Put(d, cluster)
}
