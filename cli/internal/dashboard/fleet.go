package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/cli/internal/live"
	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

// maxCells bounds one block of the grid. Those left out are the least urgent.
const maxCells = 250

var ownerKinds = kinds.Where(func(k kinds.Kind) bool { return k.Owner })

type block struct {
	Key              string
	Revision, Detail string
	Machines         []*v1.Machine
	Current          bool
	Total            int
	States           string
	newest           time.Time
}

type regionRow struct {
	Name   string
	Blocks []*block
	Spill  *v1.Spill
}

type dryRun struct {
	*v1.ConfigRun
	Text string
}

type fleetData struct {
	view.OwnerSummary
	Status       *v1.OwnerStatus
	Trouble      []view.Trouble
	Actions      []offer
	MayUndo      bool
	Regions      []regionRow
	Charts       []chart
	Bounds       *v1.Autoscale
	Analysis     *v1.Analysis
	Revisions    []v1.Revision
	RevisionsErr error
	Slots        []*v1.Slot
	MoreSlots    int
	Upkeep       v1.Upkeep
	Chores       map[string]int
	Runs         []dryRun
	Application  *v1.App
	Deploy       []view.Fact
	// Releases is nil without a release command.
	Releases *runList
	Jobs     []jobRow
	Events   []*v1.Event
}

func (d *Dashboard) fleet(r *request, o v1.Owner) fleetData {
	s, ref := r.state, v1.RefOf(o)
	machines := s.Machines(ref)
	data := fleetData{
		OwnerSummary: s.Summary(ref), Status: o.OwnerStatus(), Actions: offers(s, o), MayUndo: may(s.User, v1.RoleOperator),
		Regions: grid(s, o, machines), Charts: charts(d.mirror.History(ref)), Bounds: v1.AutoscaleOf(o), Analysis: v1.AnalysisOf(o),
		Upkeep: v1.UpkeepOf(o), Chores: chores(machines),
		Events: first(s.Events(func(e *v1.Event) bool { return e.Concerns(ref) }), 12),
	}
	slots := live.All(s, v1.KindSlot, func(slot *v1.Slot) bool { return holds(o, slot) })
	slices.SortFunc(slots, func(a, b *v1.Slot) int { return a.Spec.Ordinal - b.Spec.Ordinal })
	data.Slots = first(slots, pageSize)
	data.MoreSlots = len(slots) - len(data.Slots)
	jobs := live.All(s, v1.KindJob, func(job *v1.Job) bool { return job.Status.Fleet == ref })
	family := familyOf(s, ref, machines, slots, jobs)
	// The cluster's summary would group equal trouble in several fleets.
	data.Trouble = view.Summarize(s.Cluster, family, nil, false).Trouble
	data.Application, data.Deploy, data.Jobs = o.SetSpec().Template.Spec.App, view.DeployFacts(o, family), each.Map(first(jobs, pageSize), rowOfJob)
	if v1.ReleaseOf(o) != nil {
		list := d.runList(r, o)
		data.Releases = &runList{Rows: first(list.Rows, 5), Err: list.Err}
	}
	data.Revisions, data.RevisionsErr = d.history(r, o)
	runs := live.All(s, v1.KindConfigRun, func(run *v1.ConfigRun) bool { return s.FleetOf(run.Spec.Target) == ref && !predates(run, o) })
	slices.SortStableFunc(runs, func(a, b *v1.ConfigRun) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for _, run := range first(runs, 3) {
		data.Runs = append(data.Runs, dryRun{run, printed(func(p *terminal.Printer) { view.Run(p, run, false) })})
	}
	return data
}

// holds reports whether a slot is a fleet's own. Slots outlive their fleet, and another of its name takes them up only if it declares slots.
func holds(fleet v1.Owner, slot *v1.Slot) bool {
	if slot.Name != v1.SlotName(fleet.GetName(), slot.Spec.Ordinal) {
		return false
	}
	madeByIt := slot.Labels[kinds.Of(v1.RefOf(fleet).Kind).Label] == fleet.GetName() && !predates(slot, fleet)
	return madeByIt || v1.SlotsOf(fleet) != nil
}

func predates(o, fleet v1.Object) bool {
	return o.GetCreationTimestamp().Time.Before(fleet.GetCreationTimestamp().Time)
}

func familyOf(s *live.Snapshot, fleet v1.Ref, machines []*v1.Machine, slots []*v1.Slot, jobs []*v1.Job) (family []v1.Object) {
	for _, kind := range ownerKinds {
		family = append(family, live.All(s, kind, func(o v1.Object) bool { return s.FleetOf(v1.RefOf(o)) == fleet })...)
	}
	return slices.Concat(family, asObjects(machines), asObjects(slots), asObjects(jobs))
}

func asObjects[T v1.Object](list []T) []v1.Object {
	return each.Map(list, func(o T) v1.Object { return o })
}

// history returns an owner's revisions, newest first.
func (d *Dashboard) history(r *request, o v1.Owner) ([]v1.Revision, error) {
	if !r.state.Cluster.Quorum || r.state.Err != nil {
		return nil, refusal{message: "The history needs a quorum of servers.", heading: "No quorum", status: http.StatusServiceUnavailable}
	}
	key := fmt.Sprint(o.GetUID(), o.GetGeneration(), o.OwnerStatus().Revision, r.state.Summary(v1.RefOf(o)).State)
	return d.revisions.get(key, 10*time.Second, func() ([]v1.Revision, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), 2*time.Second)
		defer cancel()
		list, err := objects(d.client, o).Revisions(ctx, o.GetName())
		slices.Reverse(list)
		return list, err
	})
}

func objects(c *client.Client, like v1.Object) client.Objects[v1.Object] {
	return c.Kind(kinds.Of(v1.RefOf(like).Kind).Resource)
}

// grid groups machines by region, and then by the template that they run.
func grid(s *live.Snapshot, o v1.Owner, machines []*v1.Machine) (rows []regionRow) {
	byUrgency(machines)
	regions := map[string]map[[2]string]*block{}
	for _, m := range machines {
		name, key := table.Region(m), [2]string{m.Status.Revision.Instance, m.Status.Revision.InPlace}
		if regions[name] == nil {
			regions[name] = map[[2]string]*block{}
		}
		b := regions[name][key]
		if b == nil {
			b = newBlock(s, m)
			b.Key, regions[name][key] = key[0]+"-"+key[1], b
		}
		b.Machines = append(b.Machines, m)
		if m.CreationTimestamp.After(b.newest) {
			b.newest = m.CreationTimestamp.Time
		}
	}
	for _, name := range slices.Sorted(maps.Keys(regions)) {
		row := regionRow{Name: name, Blocks: slices.SortedFunc(maps.Values(regions[name]), func(a, b *block) int {
			return cmp.Or(b.newest.Compare(a.newest), cmp.Compare(a.Machines[0].Name, b.Machines[0].Name))
		})}
		for _, b := range row.Blocks {
			b.Total, b.States, b.Machines = len(b.Machines), states(b.Machines), first(b.Machines, maxCells)
		}
		domain, _ := each.Find(o.OwnerStatus().Domains, func(d v1.DomainStatus) bool { return d.Name == name })
		row.Spill = domain.Spill
		rows = append(rows, row)
	}
	return rows
}

func newBlock(s *live.Snapshot, m *v1.Machine) *block {
	b := &block{Revision: fmt.Sprintf("Template %.5s-%.4s", m.Status.Revision.Instance, m.Status.Revision.InPlace)}
	// A set holds one template, unless it stands alone and its own has changed.
	parent, _ := view.Parent(m)
	if set, ok := s.Get(parent).(*v1.MachineSet); ok {
		_, owned := view.Parent(set)
		current, staying := set.Status.UpToDateReplicas, set.Status.Replicas-set.Status.DeletingReplicas
		if staying == 0 {
			b.Revision = "Leaving"
		} else if current > 0 && (owned || current == staying) {
			b.Revision, b.Current = fmt.Sprint("Revision ", set.Status.Revision), true
		} else if current == 0 {
			b.Revision = "Earlier revision"
		}
	}
	if l := m.Spec.ProviderSpec.Value; l != nil {
		b.Detail = l.Type + " · " + l.Image
	}
	if app := m.Spec.App; app != nil {
		b.Detail += " · " + table.App(app) + " (" + table.Digest(app.Digest) + ")"
	}
	return b
}

func states(machines []*v1.Machine) string {
	counts := map[string]int{}
	for _, m := range machines {
		counts[view.MachineState(m)]++
	}
	parts := each.Map(slices.Sorted(maps.Keys(counts)), func(state string) string { return fmt.Sprint(counts[state], " ", state) })
	return strings.Join(parts, ", ")
}

func chores(machines []*v1.Machine) map[string]int {
	counts := map[string]int{}
	for _, m := range machines {
		if u := m.Status.Upkeep; u.Pending(v1.ChoreReboot) {
			counts["To be rebooted"]++
		} else if u.RebootRequired {
			counts["Asking for a reboot"]++
		} else if u.RebootUnknown != "" {
			counts["Unsure about a reboot"]++
		}
		if m.Status.Upkeep.Pending(v1.ChoreUpgrade) {
			counts["To get a new agent"]++
		}
		if a := m.Status.Agent; a != nil && a.Version != "" {
			counts["Agent "+a.Version]++
		}
	}
	return counts
}
