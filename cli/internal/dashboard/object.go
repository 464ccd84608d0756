package dashboard

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/skein-fleet/skein/cli/internal/live"
	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/cli/internal/view"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// named returns the object in the request's path.
func (r *request) named() (v1.Object, error) {
	resource, _ := v1.FindResource(r.PathValue("kind"))
	if o := r.state.Get(v1.Ref{Kind: resource.Kind, Name: r.PathValue("name")}); o != nil {
		return o, nil
	}
	return nil, notFound(fmt.Sprintf("There is no %s/%s. It may have been deleted, or be outside your scope.", r.PathValue("kind"), r.PathValue("name")))
}

type describedData struct {
	Ref  v1.Ref
	Text string
}

func (d *Dashboard) object(r *request) (page, error) {
	o, err := r.named()
	if err != nil {
		return page{}, err
	}
	ref := v1.RefOf(o)
	p := page{Title: ref.String(), Refresh: fromMirror}
	switch o := o.(type) {
	case v1.Owner:
		if fleet := r.state.FleetOf(ref); fleet != ref {
			return page{redirect: href(fleet)}, nil
		}
		p.template, p.Section, p.Data = "fleet", "overview", d.fleet(r, o)
	case *v1.Machine:
		p.template, p.Section, p.Data = "machine", "machines", describeMachine(r, o)
	default:
		events := r.state.Events(func(e *v1.Event) bool { return e.InvolvedObject == ref })
		slices.Reverse(events)
		p.template, p.Data = "described", describedData{ref, printed(func(p *terminal.Printer) {
			view.Describe(p, view.Description{Object: o, Events: events}, time.Now(), false)
		})}
	}
	return p, nil
}

type moment struct {
	At           time.Time
	What, Detail string
	Warning      bool
}

type machineData struct {
	*v1.Machine
	Fleet    v1.Ref
	Actions  []offer
	Logs     bool
	Timeline []moment
}

func describeMachine(r *request, m *v1.Machine) machineData {
	ref := v1.RefOf(m)
	data := machineData{Machine: m, Fleet: r.state.FleetOf(ref), Actions: offers(r.state, m), Logs: may(r.state.User, v1.RolePlanner)}
	add := func(at time.Time, what, detail string, warning bool) {
		data.Timeline = append(data.Timeline, moment{at, what, detail, warning})
	}
	s := m.Status
	add(m.CreationTimestamp.Time, "Declared", "", false)
	events := first(r.state.Events(func(e *v1.Event) bool { return e.InvolvedObject == ref }), pageSize)
	// Events expire, and the status outlasts them.
	told := func(reason string) bool {
		return slices.ContainsFunc(events, func(e *v1.Event) bool { return e.Reason == reason })
	}
	if at := s.Instance.FoundAt; at != nil && !told("Created") {
		add(at.Time, "Created", s.ProviderID, false)
	}
	if at := s.ReadySince; at != nil && !told("Ready") {
		add(at.Time, "Ready", "", false)
	}
	if c := meta.FindStatusCondition(s.Conditions, v1.ConditionReady); c != nil && s.StartedAt != nil && view.MachineState(m) == "NotReady" {
		add(c.LastTransitionTime.Time, "NotReady", c.Reason, true)
	}
	if s.Drain != nil && s.Drain.OrderedAt != nil {
		add(s.Drain.OrderedAt.Time, "Drain ordered", "", false)
	}
	for _, e := range slices.Backward(events) {
		add(e.CreationTimestamp.Time, e.Reason, e.Message, e.Type == v1.EventWarning)
	}
	// Events are stamped in whole seconds.
	slices.SortStableFunc(data.Timeline, func(a, b moment) int { return int(a.At.Unix() - b.At.Unix()) })
	return data
}

type logsData struct {
	Name, Unit, Text string
	Err              error
	Journals         bool
}

func (d *Dashboard) logs(r *request) (page, error) {
	data := logsData{Name: r.PathValue("name"), Unit: r.URL.Query().Get("unit"), Journals: may(r.state.User, v1.RoleOperator)}
	r.SetPathValue("kind", "machine")
	if _, err := r.named(); err != nil {
		return page{}, err
	}
	var out v1.Output
	out, data.Err = live.Logs(r.Context(), d.client, data.Name, data.Unit)
	data.Text = printed(func(p *terminal.Printer) { p.Printf("%s", out.Text) })
	p := page{Title: "Logs of " + data.Name, Section: "machines", template: "logs", Data: data}
	if data.Unit == "" { // Each read of a journal starts a process on the machine.
		p.Refresh = fromAgent
	}
	return p, nil
}
