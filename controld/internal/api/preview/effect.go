package preview

import (
	"maps"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/api/redact"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Effect sums up the outlooks of the fleets named, and of any other that the write touches. Catalog may be nil.
func (w Write) Effect(catalog *cloud.Catalog, named ...v1.Ref) v1.Effect {
	outlooks := w.Project(named...)
	e := v1.Effect{Deletes: []string{}, Changes: []v1.FieldChange{}, WaitsFor: []string{}, ID: w.id(outlooks)}
	var whole v1.Resumed
	before, after, held := new(0.0), new(0.0), false
	whole.MonthlyCostAfter = new(0.0)
	for _, o := range outlooks {
		e.Creates, e.Deletes = e.Creates+o.Create+len(o.Replace), append(e.Deletes, o.deletes()...)
		e.InPlace, e.Reboots, e.Upgrades = append(e.InPlace, o.InPlace...), append(e.Reboots, o.Reboot...), append(e.Upgrades, o.Upgrade...)
		e.Standby, e.Activates, e.Releases = append(e.Standby, o.Standby...), append(e.Activates, o.Activate...), append(e.Releases, o.Release...)
		e.DeletesFirst = e.DeletesFirst || o.DeletesFirst
		e.Changes, e.WaitsFor = each.Union(e.Changes, w.changes(o.Ref)), each.Union(e.WaitsFor, w.waitsFor(o))
		for _, note := range slices.Concat(w.notes(o), o.slotsKept()) {
			if len(outlooks) > 1 {
				note = o.Ref.String() + ": " + note
			}
			e.Notes = append(e.Notes, note)
		}
		before, after = sum(before, w.costBefore(o.Ref, catalog)), sum(after, o.cost(o.Ref, catalog))

		r := o.resumed(catalog)
		whole.Create, whole.MonthlyCostAfter = whole.Create+r.Create, sum(whole.MonthlyCostAfter, r.MonthlyCostAfter)
		whole.Replace, whole.Delete = append(whole.Replace, r.Replace...), append(whole.Delete, r.Delete...)
		whole.InPlace, whole.Reboots = append(whole.InPlace, r.InPlace...), append(whole.Reboots, r.Reboots...)
		whole.Upgrades, whole.Standby = append(whole.Upgrades, r.Upgrades...), append(whole.Standby, r.Standby...)
		whole.Activates, whole.Releases = append(whole.Activates, r.Activates...), append(whole.Releases, r.Releases...)
		whole.Orders, held = each.Union(whole.Orders, r.Orders), held || o.held()
	}
	if slices.Contains(e.WaitsFor, string(reason.Frozen)) {
		e.Notes = slices.Insert(e.Notes, 0, FrozenNote)
	}
	if held {
		e.Resumed = &whole
	}
	if len(outlooks) > 0 && before != nil && after != nil {
		e.MonthlyCost = &v1.CostChange{Before: *before, After: *after}
	} else if len(outlooks) > 0 {
		e.Notes = append(e.Notes, "the cost is unknown, because Linode's prices are not available")
	}
	return e
}

// held reports whether resuming would do more to the fleet's machines.
func (o *Outlook) held() bool {
	return o.Whole.size() > o.size() || !maps.Equal(o.Whole.makeup(), o.makeup())
}

func (o *Outlook) resumed(catalog *cloud.Catalog) *v1.Resumed {
	c := &o.Whole
	r := &v1.Resumed{
		Create: c.Create, Replace: c.Replace, InPlace: c.InPlace, Delete: c.Delete, Reboots: c.Reboot, Upgrades: c.Upgrade,
		Standby: c.Standby, Activates: c.Activate, Releases: c.Release, MonthlyCostAfter: c.cost(o.Ref, catalog),
	}
	if reason.Has(o.Waits, reason.Frozen) {
		r.Orders = []string{"skein cluster resume"}
	}
	if o.resumes {
		r.Orders = append(r.Orders, "skein rollout resume "+o.Ref.String())
	}
	return r
}

// changes lists what the write changes in the template of a fleet that it did not create.
func (w Write) changes(ref v1.Ref) []v1.FieldChange {
	was, is := state.HistoryOf(w.Before, ref), state.HistoryOf(w.After, ref)
	if was == nil || is == nil {
		return nil
	}
	return redact.HeaderValues(revision.Changes(was.Current(), is.Current()))
}

// ID identifies the write's effect.
func (w Write) ID() string { return w.id(w.Project()) }

// id covers what the write adds to each fleet's course, and what the fleet ends with. It leaves
// out the work that is under way already, or no write could be confirmed during a rollout.
func (w Write) id(outlooks []*Outlook) string {
	type effect struct {
		UID      string
		Adds     [][]string
		Ends     map[string]int
		Slots    []string
		Changes  []v1.FieldChange
		WaitsFor []string
	}
	effects := map[string]effect{}
	for _, c := range w.Changes {
		if o, isObject := c.Old.(v1.Object); isObject && c.New == nil && kinds.Of(c.Table).Declared {
			effects["deleted "+v1.RefOf(o).String()] = effect{UID: string(o.GetUID())}
		}
	}
	for _, o := range outlooks {
		if !o.touched {
			continue
		}
		c, a := &o.thawed, &o.anyway
		e := effect{Ends: c.makeup(), Changes: w.changes(o.Ref), WaitsFor: w.waitsFor(o), Adds: [][]string{
			without(c.deletes(), a.deletes()), without(c.Release, a.Release), without(c.InPlace, a.InPlace),
			without(c.Reboot, a.Reboot), without(c.Upgrade, a.Upgrade), without(c.Standby, a.Standby),
		}}
		for i, names := range e.Adds {
			e.Adds[i] = append([]string{}, names...) // Nil and empty are alike.
		}
		if owner := state.OwnerOf(w.Before, o.Ref); owner != nil {
			e.UID = string(owner.GetUID())
		}
		e.Slots = each.Map(w.slotsDeleted(o), func(s *v1.Slot) string { return string(s.UID) })
		effects[o.Ref.String()] = e
	}
	return revision.Hash(effects)
}

// waitsFor gives the reason of each wait at which a fleet stops, and of each hook that it passes.
func (w Write) waitsFor(o *Outlook) []string {
	reasons := each.Union(nil, each.Map(o.Waits, func(wait v1.Wait) string { return wait.Reason }))
	return each.Union(reasons, slices.Sorted(maps.Keys(w.hooks(o))))
}
