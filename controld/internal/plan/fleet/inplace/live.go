package inplace

import (
	"maps"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/effects"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Spread gives every machine, old revisions too, the fields that belong to
// none. A machine in a region that the fleet is leaving keeps its NodeBalancers,
// as another region's could send it nothing.
func Spread(r *roster.Roster) (d roster.Decision) {
	for _, m := range r.Members {
		target := &m.Domain.Target
		hash := target.Hashes.Live
		if m.Status.Revision.Live == hash {
			continue
		}
		had := lifecycle.Provider(m.Machine)
		keeps := (!m.Domain.Listed || had.Region != target.Value().Region) && !slices.Equal(had.NodeBalancers, target.Value().NodeBalancers)
		if keeps { // So it is still behind if the fleet returns to its region.
			hash = revision.Hash("all but the NodeBalancers of " + hash)
		}
		if m.Status.Revision.Live == hash || !d.HasRoom(r) {
			continue
		}
		updated, value := new(*m.Machine), new(*had)
		updated.Generation++
		updated.Spec.TemplateSpec = effects.Take(updated.Spec.TemplateSpec, target.Template.Spec, v1.EffectLive)
		updated.Spec.ProviderSpec.Value, value.LinodeSettings = value, effects.Take(value.LinodeSettings, target.Value().LinodeSettings, v1.EffectLive)
		if keeps {
			value.NodeBalancers = had.NodeBalancers
		}
		updated.Labels = maps.Clone(updated.Labels)
		for _, key := range updated.Status.Revision.Labels {
			delete(updated.Labels, key)
		}
		maps.Copy(updated.Labels, target.Template.Metadata.Labels)
		updated.Status.Revision.Live, updated.Status.Revision.Labels = hash, target.Hashes.Labels
		d.Put(m, updated)
	}
	return d
}

// NoteAccess keeps, in the record of a machine that has no instance yet, each key and user that its create may be given.
func NoteAccess(r *roster.Roster) (d roster.Decision) {
	for _, m := range r.Members {
		if m.Status.Instance.ID != 0 {
			continue
		}
		had, seen := lifecycle.Provider(m.Machine), r.SeenOf(m.Machine)
		now := revision.Settings(r.History.Current(), had.Region)
		keys, users := now.AuthorizedKeys, now.AuthorizedUsers
		if seen.Busy || !seen.Writes.UnsettledAt.IsZero() || seen.Instance != nil {
			keys, users = each.Union(had.AuthorizedKeys, keys), each.Union(had.AuthorizedUsers, users)
		}
		if slices.Equal(keys, had.AuthorizedKeys) && slices.Equal(users, had.AuthorizedUsers) || !d.HasRoom(r) {
			continue
		}
		updated, value := new(*m.Machine), new(*had)
		updated.Spec.ProviderSpec.Value, value.AuthorizedKeys, value.AuthorizedUsers = value, keys, users
		d.Put(m, updated)
	}
	return d
}
