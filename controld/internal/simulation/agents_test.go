package simulation

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/skein-fleet/skein/controld/internal/agents/hub"
	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	bootTime  = 30 * time.Second
	drainTime = 15 * time.Second
	applyTime = 5 * time.Second
)

// agent is the model of one machine's agent and workload.
type agent struct {
	// overloaded machines fail their checks, and still carry their share.
	overloaded bool
	guest
	credentials
	hosted
	enrolled bool
	orders   agentproto.Orders
	report   agentproto.Report
	// drained is the id of the last drain that it really finished.
	drained string
	stopped bool
	// runs counts the config runs that it has begun.
	runs int

	// cut is true while no server can hear it, whether it is dead or alive.
	cut, vouched, sick bool
	// stuck never finishes a drain; lying also claims to have finished another.
	stuck, lying bool

	// These are the versions that it really runs, and the harm that they do from harmAt on.
	bundle, secret, check string
	harm                  string
	harmAt                time.Time
	// failed is true once anything has been wrong with it.
	failed bool

	// These say what the leader has been told.
	toldReady          bool
	heardAt, healthyAt time.Time
}

func (w *world) boot(in *instance) {
	delay := bootTime
	if w.stormy {
		delay = w.upTo(bootTime)
	}
	w.after(delay, func() {
		if in.deleting || in.off {
			return
		}
		if in.Status = "running"; in.Image != fails && !w.linode.barren[in.Region] {
			in.agent = &agent{report: agentproto.Report{Version: "1.0.0"}}
			if !w.oldAgents {
				in.agent.report.Capabilities = agentproto.Capabilities()
			}
			w.checks.agents[in.ID] = in.agent
			w.speak(in)
		}
	})
}

func (w *world) heartbeats() {
	for _, in := range w.linode.instances {
		w.speak(in)
	}
}

// speak is the agent's link: it enrols if need be, takes its orders, and reports.
func (w *world) speak(in *instance) {
	a := in.agent
	if a == nil || w.leader == nil {
		return
	} else if a.cut || a.down || a.away || w.suffers(a, cuts) || in.deleting || in.off {
		a.link = nil
		return
	}
	key := strconv.Itoa(in.ID)
	m := state.MachineByUID(w.view(), in.uid)
	if m == nil && a.enrolled || !w.connect(in, m) {
		return
	}
	if m == nil || m.Status.Agent == nil || m.Status.Agent.Key != key {
		w.submit(func(d *state.Draft) error { return hub.Bind(d, in.uid, key, "", w.now) }, func(err error) {
			if err == nil {
				w.checkEnrol(in)
				a.enrolled = true
				w.speak(in)
			}
		})
		return
	}
	a.enrolled = true
	if told := orders.For(w.view(), m); told != nil && !told.OlderThan(&a.orders) {
		w.obey(in, *told)
	}
	if w.suffers(a, cuts) {
		return
	}
	report := a.report
	report.Orders = agentproto.Position{Epoch: a.orders.Epoch, Index: a.orders.Index}
	report.Ready = w.passesChecks(a) && report.Revision != ""
	if !w.oldAgents {
		report.Secrets = &agentproto.SecretsReport{ID: a.orders.SecretsID}
	}
	if w.tendSlot(in, &report); report.Ready {
		a.healthyAt = w.now
	}
	w.tendGuest(in, &report)
	w.runCommands(in, &report)
	if w.leader.paused(w.now) {
		return
	}
	a.toldReady, a.heardAt = report.Ready, w.now
	w.tell(leader.Heard{UID: in.uid, At: w.now, Report: &report})
}

func (w *world) pushOrders(changes []state.Change) {
	for _, c := range changes {
		w.pushSlot(c)
		var told []*v1.Machine
		switch record := c.New.(type) {
		case *v1.Machine:
			if differ(c, record) {
				told = append(told, record)
			}
		case *state.Run:
			told = append(told, state.MachineByUID(w.view(), record.MachineUID))
		case *state.History:
			if old, _ := c.Old.(*state.History); old != nil && !reflect.DeepEqual(revision.Apps(old), revision.Apps(record)) {
				told = w.machines()
			}
		}
		for _, m := range slices.DeleteFunc(told, func(m *v1.Machine) bool { return m == nil }) {
			if in := w.linode.find(m.Status.Instance.ID); in != nil && in.agent != nil && in.agent.enrolled {
				w.after(time.Millisecond, func() { w.speak(in) })
			}
		}
	}
}

// differ spares the run a visit to the agent for writes that change no order.
func differ(c state.Change, m *v1.Machine) bool {
	old, _ := c.Old.(*v1.Machine)
	return old == nil || old.Generation != m.Generation || old.Status.Instance.ID == 0 || old.Status.Upkeep.Turn != m.Status.Upkeep.Turn || old.Status.ResumeID != m.Status.ResumeID || old.Status.Withheld != m.Status.Withheld || (old.Status.Update == nil) != (m.Status.Update == nil) && m.Spec.App != nil ||
		!reflect.DeepEqual(old.Status.Drain, m.Status.Drain)
}

func id(steps *agentproto.Steps) string { return cmp.Or(steps, &agentproto.Steps{}).ID }

func (w *world) obey(in *instance, o agentproto.Orders) {
	a := in.agent
	before := a.orders
	a.orders = o
	later := func(d time.Duration, still func() bool, then func()) {
		w.after(d, func() {
			if still() {
				then()
				w.speak(in)
			}
		})
	}
	w.fetch(in)
	if id(o.Drain) != id(before.Drain) {
		a.report.Drain = nil
	}
	if o.Drain != nil && a.report.Drain == nil && !w.runsCommand(in) {
		w.checkQuietened(in)
		w.checkFetchedFirst(in, o)
		a.report.Drain = &agentproto.StepsReport{ID: o.Drain.ID}
		if a.lying {
			a.report.Drain = &agentproto.StepsReport{ID: "another", Done: true}
		}
		later(drainTime, func() bool { return id(a.orders.Drain) == o.Drain.ID && !a.stuck && !a.lying }, func() {
			a.drained, a.stopped, a.report.Drain = o.Drain.ID, true, &agentproto.StepsReport{ID: o.Drain.ID, Done: true}
		})
	}
	if o.Resume != nil && id(o.Resume) != id(before.Resume) {
		later(time.Second, func() bool { return id(a.orders.Resume) == o.Resume.ID }, func() {
			a.stopped, a.report.Resume = false, &agentproto.StepsReport{ID: o.Resume.ID, Done: true}
		})
	}
	switch c, done := o.Config, a.report.Config; {
	case c == nil || done != nil && done.ID == c.ID && done.Result != nil:
		if !w.runApp(in, o) {
			break
		}
		a.report.Revision, a.check = o.Revision, ""
		if len(o.Readiness) > 0 {
			a.check = o.Readiness[0].Name
		}
		if c == nil {
			a.bundle, a.secret = "", ""
		} else if a.bundle == "" { // Its last run was of this very config, which was withdrawn meanwhile.
			a.bundle, a.secret = bundleName(c.Bundle.Digest), secretIn(o)
		}
		w.checkSecret(in, o)
		w.reassess(in)
	case !c.Hold && w.mounted(in) && (done == nil || done.ID != c.ID):
		w.checkDrainedFirst(in)
		if a.runs++; o.App == nil {
			w.checkReleased(in)
		}
		a.report.Config = &agentproto.ConfigReport{ID: c.ID}
		later(applyTime, func() bool { return a.report.Config.ID == c.ID }, func() {
			a.bundle, a.secret = bundleName(c.Bundle.Digest), secretIn(o)
			w.reassess(in)
			result := &host.Result{Outcome: host.OutcomeClean}
			if a.bundle == fails || a.secret == fails {
				result = &host.Result{Outcome: host.OutcomeFailed, Message: "syntax error"}
			}
			a.report.Config = &agentproto.ConfigReport{ID: c.ID, Result: result}
		})
	}
}

func secretIn(o agentproto.Orders) string {
	if len(o.Secrets) == 0 {
		return ""
	}
	return string(o.Secrets[0].Data)
}

func (w *world) setVouched(in *instance, vouched bool) {
	if a := in.agent; a.vouched != vouched {
		a.vouched = vouched
		w.tell(leader.Vouched{UID: in.uid, Alive: vouched})
	}
}
