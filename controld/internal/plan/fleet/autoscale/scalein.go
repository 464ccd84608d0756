package autoscale

import (
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/share"
	"github.com/skein-fleet/skein/internal/autoscale"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// reduction is the part of a surplus that can go now.
type reduction struct {
	fewer   int
	leaving roster.Members
	// domains are a pool's, each lowered by what it gives up.
	domains []v1.DomainStatus
}

// scaleIn takes from each domain those of its surplus machines that are due.
func scaleIn(r *roster.Roster, desired int, chosen roster.Members, steps time.Duration) reduction {
	smaller := *r
	smaller.Replicas, smaller.Spare = desired, 0
	shares, _ := share.Divide(&smaller)
	in := reduction{domains: slices.Clone(r.Status.Domains)}
	for _, d := range r.Listed() {
		wanted, stored := r.Replicas, slices.IndexFunc(in.domains, func(s v1.DomainStatus) bool { return s.Name == d.Name })
		if r.Ref.Kind == v1.KindMachinePool {
			wanted = int(r.Stored(d).Wanted)
		}
		surplus := min(wanted-shares[d].Want, r.Replicas-desired-in.fewer)
		if surplus <= 0 {
			continue
		}
		members := d.Members.Filter(func(m *roster.Member) bool { return m.Counted() && !slices.Contains(chosen, m) })
		vacant := min(surplus, max(0, wanted-len(members)))
		leaving := due(r, d, members, steps)
		leaving = leaving[:min(len(leaving), surplus-vacant)]
		in.fewer, in.leaving = in.fewer+vacant+len(leaving), append(in.leaving, leaving...)
		if stored >= 0 {
			in.domains[stored].Wanted -= int32(vacant + len(leaving))
		}
	}
	return in
}

// due returns the members that may go now, those least missed first.
func due(r *roster.Roster, d *roster.Domain, members roster.Members, steps time.Duration) roster.Members {
	canary, superseded := awaitsCanary(r), func(m *roster.Member) bool { return m.RolloutReplaces }
	// A rollout's machines go first, and at once: they would otherwise be replaced only to be removed.
	rolling := !held(r) && !canary && members.Any(superseded)
	drain, billed := autoscale.DrainTime(&d.Target.Template.Spec, steps), *v1.AutoscaleOf(r.Owner).ScaleIn.UseBilledHour
	members = members.Filter(func(m *roster.Member) bool {
		switch found := m.Status.Instance.FoundAt; {
		case m.Pinned(), canary && m.Current():
			return false
		case rolling:
			return m.RolloutReplaces
		case found == nil:
			return true
		default:
			return !billed || autoscale.HourEnding(found.Time, r.Now, drain, r.Heartbeat)
		}
	})
	members.SortForRemoval(r.Spec.DeletePolicy)
	return members
}

// held reports whether the rollout was paused or stopped at the fleet's last pass.
func held(r *roster.Roster) bool { return r.Status.Rollout != nil && r.Status.Rollout.HeldSurge != nil }

// stillLeaving returns the machines that were chosen, and that the gate has yet to let go.
func stillLeaving(r *roster.Roster) roster.Members {
	return r.Members.Filter(func(m *roster.Member) bool {
		return m.ScaledIn && m.Counted() && !m.Pinned() && r.Members.Count((*roster.Member).Counted) > r.Replicas
	})
}
