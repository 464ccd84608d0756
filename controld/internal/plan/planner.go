package plan

import (
	"fmt"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Subject is something that is planned, woken, awaited or called for.
type Subject struct{ Kind, Name string }

// Kinds of subject. A fleet's is the kind of its owner.
const (
	// OfMachine is named by uid, and so is OfAgent, which answers with each heartbeat.
	OfMachine     = "machine"
	OfAgent       = "agent"
	OfRun         = "run"
	OfGroup       = "group"
	OfPort        = "port"
	OfInventory   = "inventory"
	OfMaintenance = "maintenance"
	OfGossip      = "gossip"
	// OfQuery answers with each reading.
	OfQuery = "query"
)

// MachineSubject names a machine.
func MachineSubject(m *v1.Machine) Subject { return Subject{OfMachine, string(m.UID)} }

// FleetSubject names a fleet.
func FleetSubject(ref v1.Ref) Subject { return Subject{ref.Kind, ref.Name} }

// QuerySubject names a Prometheus query.
func QuerySubject(q v1.PrometheusQuery) Subject { return Subject{OfQuery, revision.Hash(q)} }

// PortSubject names a NodeBalancer port.
func PortSubject(b cloud.Balancer) Subject {
	return Subject{OfPort, fmt.Sprintf("%d/%d", b.ID, b.ConfigID)}
}

// Planner decides about the subjects of one kind. One is made for each term,
// and may keep what it learns until the term ends.
type Planner struct {
	Kind string
	Plan func(d *state.Draft, w *World, name string) Next
	// All, if set, names the subjects to plan at the start of a term, and when
	// the cluster is frozen or resumed.
	All func(state.Reader) []string
	// Concerns, if set, returns the subjects that a write gives something to do.
	Concerns func(state.Change) []Subject
	// Fleet, if set, names the fleet to stop if planning a subject panics.
	Fleet func(r state.Reader, name string) v1.Ref
}

// Next is what a planner asks of the leader.
type Next struct {
	// WakeAt is when to plan again if nothing else happens. Zero means never.
	WakeAt   time.Time
	Requests []Request
	// Wake lists other subjects to plan.
	Wake []Subject
	// Awaits does that too, and plans this one again when any of them has an answer.
	Awaits []Subject
	// Size is how many machines a fleet or a run had to look at.
	Size int
	// Watchful asks to be planned when the cluster-wide counts change, or a dry run is answered.
	Watchful bool
}

// WakeBy makes WakeAt no later than t.
func (n *Next) WakeBy(t time.Time) {
	if !t.IsZero() && (n.WakeAt.IsZero() || t.Before(n.WakeAt)) {
		n.WakeAt = t
	}
}

// Passed reports whether t has come, and otherwise asks to be woken then.
func (n *Next) Passed(now, t time.Time) bool {
	if now.Before(t) {
		n.WakeBy(t)
		return false
	}
	return true
}

// WakeMachines asks for the machines that match to be planned.
func (n *Next) WakeMachines(machines []*v1.Machine, matches func(*v1.Machine) bool) {
	for _, m := range machines {
		if matches(m) {
			n.Wake = append(n.Wake, MachineSubject(m))
		}
	}
}

// WakeFleets asks for every fleet to be planned.
func (n *Next) WakeFleets(r state.Reader) {
	for _, owner := range state.Fleets(r) {
		n.Wake = append(n.Wake, FleetSubject(v1.RefOf(owner)))
	}
}

// Notes are what a decision returns beside its result: what it asks of the
// leader, why it waits, and what happened.
type Notes struct {
	Next
	reason.Waits
	reason.Events
}

// Add takes in another decision's notes.
func (n *Notes) Add(other Notes) {
	n.WakeBy(other.WakeAt)
	n.Requests, n.Wake, n.Awaits = append(n.Requests, other.Requests...), append(n.Wake, other.Wake...), append(n.Awaits, other.Awaits...)
	n.Watchful = n.Watchful || other.Watchful
	n.Waits, n.Events = append(n.Waits, other.Waits...), append(n.Events, other.Events...)
}
