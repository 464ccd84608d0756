package plan

import (
	"fmt"
	"reflect"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/names"
	"github.com/skein-fleet/skein/controld/internal/reason"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// machinePlan is one pass over one machine.
type machinePlan struct {
	*World
	Next
	explain.Waits
	explain.Events
	d       *state.Draft
	cluster *state.Cluster
	seen    *Seen
	fleet   v1.Ref
	owner   v1.Owner
	// m is a shallow copy: what it points to is shared, and is replaced, not changed.
	m       *v1.Machine
	removed bool
}

// Machine takes one machine as far through its life as the world allows.
// Choosing which machines exist is Fleet's job.
func Machine(d *state.Draft, w *World, stored *v1.Machine) Next {
	p := machinePlan{World: w, d: d, cluster: state.ClusterOf(d), seen: w.seen(stored), fleet: state.FleetOf(stored), m: new(*stored)}
	defer func() { p.Emit(d, w.Now) }()
	p.owner = state.OwnerOf(d, p.fleet)
	p.observeInstance()
	p.observeAgent()
	p.observeConfig()

	switch removal := p.m.Status.Removal; {
	case p.cluster.Frozen != "":
		p.observeReady()
		p.confirmAbsence()
	case removal == nil:
		p.provision()
		p.serve()
	case removal.Release:
		p.release()
	default:
		p.observeReady()
		p.remove()
	}
	if p.removed {
		state.Machines.Delete(d, p.m.Name)
		return Next{}
	}
	if p.seen.Err != nil {
		p.CallFailed(doing[p.seen.FailedOp], p.seen.Err)
	}
	p.m.Status.Phase = lifecycle.Phase(p.m)
	if p.cluster.Frozen != "" && (p.m.Status.ReadySince == nil || p.m.Status.Update != nil) {
		p.Waits.Frozen(p.cluster.Frozen)
	}
	p.m.Status.Waiting = p.Dated(stored.Status.Waiting, w.Now)
	if !reflect.DeepEqual(&p.m.Status, &stored.Status) {
		state.Machines.Put(d, p.m)
	}
	return p.Next
}

var doing = map[cloud.Op]string{
	cloud.OpCreate:      "the create has an unknown outcome, so its label is looked for before it is retried",
	cloud.OpFind:        "looking for the instance by its label",
	cloud.OpGet:         "asking about the instance",
	cloud.OpDelete:      "deleting the instance",
	cloud.OpRetag:       "setting the instance's tags",
	cloud.OpAddNode:     "adding the NodeBalancer node",
	cloud.OpSetNodeMode: "changing the NodeBalancer node's mode",
	cloud.OpRemoveNode:  "removing the NodeBalancer node",
}

// call asks for a call, unless one is already wanted, out, or backing off.
func (p *machinePlan) call(c cloud.Call) {
	if p.Call == nil && !p.seen.Busy && p.passed(p.Now, p.seen.RetryAt) {
		c.InstanceID = p.m.Status.Instance.ID
		p.Call = &c
	}
}

func (p *machinePlan) set(kind string, holds bool, reason, message string) {
	p.m.Status.Conditions = explain.SetCondition(p.m.Status.Conditions, p.Now, kind, holds, reason, message)
}

// serve keeps a machine that is staying in the service that its spec asks for.
func (p *machinePlan) serve() {
	s := &p.m.Status
	p.moveInPlace()
	if p.m.Spec.Standby || s.Update != nil && s.Update.DrainFirst && !s.Update.Applied {
		if s.Drain == nil {
			s.Drain, s.ResumeID = &v1.DrainStatus{ID: "drain-" + names.Suffix(p.Rand)}, ""
		}
		p.observeReady()
		if p.drain() && p.m.Spec.Standby {
			p.Wait(reason.Standby, "the machine is drained and in standby", "you run `skein activate "+v1.RefOf(p.m).String()+"`, or delete it")
		}
	} else {
		p.resume()
		p.observeReady()
		p.joinBalancers()
	}
	p.finishUpdate()
	p.explainStart()
	p.explainHealth()
}

func (p *machinePlan) explainStart() {
	s := &p.m.Status
	switch {
	case s.Instance.Gone:
		p.Trouble(reason.InstanceGone, "the instance no longer exists at Linode", "the machine is removed; if it is protected, you unprotect it")
	case s.Failure != nil:
		until := s.Failure.At.Add(p.owner.SetSpec().Health.KeepFailed.For.Std())
		p.Trouble(reason.KeptForInspection, s.Failure.Message, explain.Clock(until)+", or you delete it")
	case s.StartedAt != nil || s.Instance.ID == 0:
	case s.Agent == nil && s.Instance.Adopted:
		p.Trouble(reason.AwaitingAgent, "the adopted instance's agent has not enrolled", "you run the command that `skein adopt` printed on the instance")
	default:
		timeout := p.owner.SetSpec().Health.StartupTimeout.Std()
		until := "it is Ready, or startupTimeout ends at " + explain.Clock(s.Instance.FoundAt.Add(timeout))
		ready := lifecycle.Condition(s.Conditions, v1.ConditionReady)
		switch {
		case s.Agent == nil && p.passed(p.Now, s.Instance.FoundAt.Add(timeout/4)):
			p.Trouble(reason.AwaitingAgent, fmt.Sprintf("the agent has not enrolled and the instance is %s. %s", s.Instance.State, enrolAdvice), until)
		case s.Agent == nil:
			p.Wait(reason.AwaitingAgent, "the instance is booting and its agent has not enrolled yet", until)
		case ready.Reason == string(reason.ConfigFailed):
			p.Trouble(reason.Reason(ready.Reason), ready.Message, until)
		default:
			p.Wait(reason.Starting, ready.Message, until)
		}
	}
}

const enrolAdvice = "Check that it can reach a server's agent port through any firewall, " +
	"that its image runs cloud-init, that the servers have agent packages (or the image has the agent), " +
	"and /var/log/cloud-init-output.log and `journalctl -u skein-agent` on it"
