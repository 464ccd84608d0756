package dashboard

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// absent is the error for an object that the mirror lacks.
type absent struct{ ref v1.Ref }

func (a absent) Error() string {
	return fmt.Sprintf("There is no %s. It may have been deleted, or be outside your scope.", a.ref)
}

// named returns the object in the request's path.
func (r *request) named() (v1.Object, error) {
	ref, ok := parseRef(r.PathValue("kind") + "/" + r.PathValue("name"))
	if !ok || href(ref) == "" {
		return nil, notFound("There is no such page.")
	}
	if o := r.state.Get(ref); o != nil {
		return o, nil
	}
	return nil, absent{ref}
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
	case *v1.Job:
		p.template, p.Section, p.Data = "job", "jobs", d.job(r, o)
	default:
		events := r.state.Events(func(e *v1.Event) bool { return e.InvolvedObject == ref })
		slices.Reverse(events)
		p.template, p.Data = "described", describedData{ref, printed(func(p *terminal.Printer) {
			view.Describe(p, view.Description{Object: o, Events: events}, time.Now(), false)
		})}
	}
	return p, nil
}

type machineData struct {
	*v1.Machine
	Fleet    v1.Ref
	Actions  []offer
	Logs     bool
	Trouble  []view.Trouble
	Waiting  []v1.Wait
	Timeline timeline
}

func describeMachine(r *request, m *v1.Machine) machineData {
	s := r.state
	data := machineData{
		Machine: m, Fleet: s.FleetOf(v1.RefOf(m)), Actions: offers(s, m), Logs: may(s.User, v1.RolePlanner), Timeline: machineTimeline(s, m),
		Trouble: view.Summarize(s.Cluster, []v1.Object{m}, nil, false).Trouble,
		Waiting: each.Where(m.Status.Waiting, func(w v1.Wait) bool { return !w.Trouble }),
	}
	// The summary leaves a failure out once the machine waits for something else.
	if f := m.Status.Failure; f != nil && !slices.ContainsFunc(data.Trouble, func(t view.Trouble) bool { return t.Reason == f.Reason }) {
		data.Trouble = append(data.Trouble, view.Trouble{Wait: v1.Wait{Reason: f.Reason, Message: f.Message, Since: metav1.Time(f.At), Trouble: true}})
	}
	return data
}
