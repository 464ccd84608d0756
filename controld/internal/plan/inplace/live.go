package inplace

import (
	"maps"

	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan/roster"
)

// Spread gives every machine, old revisions too, the fields that belong to
// none. A machine in a region that the fleet is leaving keeps its NodeBalancers,
// as another region's could send it nothing.
func Spread(r *roster.Roster) (d roster.Decision) {
	for _, m := range r.Members {
		target := &m.Domain.Target
		if m.Status.Revision.Live == target.Hashes.Live || !d.HasRoom(r) {
			continue
		}
		updated, value := new(*m.Machine), new(*lifecycle.Provider(m.Machine))
		updated.Generation++
		updated.Spec.Drain, updated.Spec.ProviderSpec.Value, value.Tags = target.Template.Spec.Drain, value, target.Value().Tags
		if m.Domain.Listed && value.Region == target.Value().Region {
			value.NodeBalancers = target.Value().NodeBalancers
		}
		updated.Labels = maps.Clone(updated.Labels)
		for _, key := range updated.Status.Revision.Labels {
			delete(updated.Labels, key)
		}
		maps.Copy(updated.Labels, target.Template.Metadata.Labels)
		updated.Status.Revision.Live, updated.Status.Revision.Labels = target.Hashes.Live, target.Hashes.Labels
		d.Put(m, updated)
	}
	return d
}
