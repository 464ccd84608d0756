package dashboard

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/skein-fleet/skein/cli/internal/live"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

type fleetRow struct {
	view.OwnerSummary
	Rolling bool
}

type overviewData struct {
	Status         view.Fleet
	Fleets         []fleetRow
	Pager          pager
	Ready, Desired int
	Stale          bool
	Healthy        int
	Retained       []*v1.Slot
	Events         []*v1.Event
}

func (d *Dashboard) overview(r *request) (page, error) {
	s := r.state
	data := overviewData{Status: s.Status, Stale: outdated(s, time.Now()) != ""}
	var rows []fleetRow
	for _, o := range s.Status.Owners {
		data.Ready, data.Desired = data.Ready+int(o.Ready), data.Desired+o.Desired
		rows = append(rows, fleetRow{o, s.Get(o.Ref).(v1.Owner).OwnerStatus().Rollout != nil})
	}
	data.Fleets, data.Pager = paged(rows, r.URL)
	data.Healthy = each.Count(s.Cluster.Servers, func(server v1.ServerStatus) bool { return server.Healthy })
	data.Retained = live.All(s, v1.KindSlot, func(slot *v1.Slot) bool { return slot.Spec.Retained })
	data.Events = first(s.Events(func(e *v1.Event) bool { return e.User == "" }), 6)
	return page{Title: "Overview", Section: "overview", Refresh: fromMirror, template: "overview", Data: data}, nil
}

// byUrgency puts the machines that need a look first.
func byUrgency(machines []*v1.Machine) {
	slices.SortFunc(machines, v1.ListOrder)
	ranks := map[string][]*v1.Machine{}
	for _, m := range machines {
		t := tone(view.MachineState(m))
		ranks[t] = append(ranks[t], m)
	}
	copy(machines, slices.Concat(ranks["bad"], ranks["busy"], ranks["idle"], ranks["good"]))
}

// filter is a drop-down list.
type filter struct {
	Name, Label, Chosen string
	Options             []string
}

type machineRow struct {
	*v1.Machine
	Fleet v1.Ref
}

type machinesData struct {
	Search   string
	Filtered bool
	Slots    []*v1.Slot
	Jobs     []*v1.Job
	Filters  []filter
	Fleets   []view.OwnerSummary
	Machines []machineRow
	Pager    pager
}

func (d *Dashboard) machines(r *request) (page, error) {
	s, query := r.state, r.URL.Query()
	data := machinesData{Search: query.Get("q"), Filters: []filter{{Name: "fleet", Label: "Fleet"}, {Name: "state", Label: "State"}, {Name: "region", Label: "Region"}}}
	wanted := parseSearch(data.Search)
	data.Filtered = len(wanted) > 0
	seen := []map[string]bool{{}, {}, {}}
	found := live.All(s, v1.KindMachine, func(m *v1.Machine) bool {
		parent, _ := view.Parent(m)
		values, keep := []string{s.FleetOf(parent).String(), view.MachineState(m), table.Region(m)}, true
		for i, f := range data.Filters {
			seen[i][values[i]] = true
			keep = keep && cmp.Or(query.Get(f.Name), values[i]) == values[i]
		}
		return keep && (len(wanted) == 0 || wanted.finds(append(values, searchable(s, m)...)...))
	})
	for i, f := range data.Filters {
		chosen := query.Get(f.Name)
		seen[i][chosen], data.Filtered = true, data.Filtered || chosen != ""
		delete(seen[i], "")
		data.Filters[i].Chosen, data.Filters[i].Options = chosen, slices.Sorted(maps.Keys(seen[i]))
	}
	if len(wanted) > 0 {
		data.Fleets = first(each.Where(s.Status.Owners, func(o view.OwnerSummary) bool { return wanted.finds(o.String()) }), pageSize)
		data.Jobs = first(each.Where(s.Status.Jobs, func(job *v1.Job) bool { return wanted.finds(v1.RefOf(job).String()) }), pageSize)
		// A slot that has a machine is found through it.
		data.Slots = first(live.All(s, v1.KindSlot, func(slot *v1.Slot) bool { return slot.Status.Machine == "" && wanted.finds(searchableSlot(slot)...) }), pageSize)
	}
	byUrgency(found)
	found, data.Pager = paged(found, r.URL)
	data.Machines = each.Map(found, func(m *v1.Machine) machineRow { return machineRow{m, s.FleetOf(v1.RefOf(m))} })
	return page{Title: "Machines", Section: "machines", Refresh: fromMirror, template: "machines", Data: data}, nil
}

func searchable(s *live.Snapshot, m *v1.Machine) []string {
	i := m.Status.Instance
	fields := []string{v1.RefOf(m).String(), m.Type(), m.Status.ProviderID, i.Label, i.PublicIPv4, i.PrivateIP, i.VPCAddress, i.IPv6, labels.Set(m.Labels).String()}
	for _, kind := range ownerKinds {
		if name := m.Labels[kinds.Of(kind).Label]; name != "" {
			fields = append(fields, v1.Ref{Kind: kind, Name: name}.String())
		}
	}
	if app := m.Spec.App; app != nil {
		fields = append(fields, table.App(app), app.Digest)
	}
	if slot, ok := s.Get(v1.Ref{Kind: v1.KindSlot, Name: m.Labels[v1.LabelSlot]}).(*v1.Slot); ok {
		fields = append(fields, searchableSlot(slot)...)
	}
	return append(fields, each.Map(m.Status.Waiting, func(w v1.Wait) string { return w.Reason })...)
}

func searchableSlot(slot *v1.Slot) []string {
	fields := []string{v1.RefOf(slot).String()}
	if address := slot.Status.Address; address != nil {
		fields = append(fields, address.IPv4)
	}
	return append(fields, each.Map(slot.Status.Volumes, func(v v1.VolumeStatus) string { return v.Label })...)
}

type eventsData struct {
	Query    url.Values
	Filtered bool
	Events   []*v1.Event
	Pager    pager
}

func (d *Dashboard) events(r *request) (page, error) {
	data := eventsData{Query: r.URL.Query()}
	kind, fleet, wanted := data.Query.Get("type"), data.Query.Get("fleet"), parseSearch(data.Query.Get("q"))
	ref, _ := parseRef(fleet)
	data.Filtered = kind != "" || len(wanted) > 0
	data.Events, data.Pager = paged(r.state.Events(func(e *v1.Event) bool {
		return cmp.Or(kind, e.Type) == e.Type && (fleet == "" || e.Concerns(ref)) && wanted.findsEvent(e)
	}), r.URL)
	return page{Title: "Events", Section: "events", Refresh: fromMirror, template: "events-page", Data: data}, nil
}
