// Package plan holds the pure planners: they make every decision about machines.
//
// A planner reads a draft of the state and a World of observations, writes the
// resulting records to the draft, and returns the Linode calls that it wants
// and when to look again. It does no I/O and reads no clock, so equal inputs
// give equal plans. The leader commits the draft before it makes any call.
package plan

import (
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/pkg/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Settings are the server settings that planning depends on.
type Settings struct {
	Heartbeat, Inventory time.Duration
	MaxMachines          int
}

// Silence is how long an agent may go unheard.
func (s Settings) Silence() time.Duration { return agentproto.SilentAfter * s.Heartbeat }

// World is what the leader knows beyond the replicated state. None of it
// survives a failover, which is why every timer in it starts over.
type World struct {
	Settings
	Now  time.Time
	Rand *rand.Rand
	// Since is when this leader began to watch without a break.
	Since time.Time

	// Seen is keyed by machine uid.
	Seen map[string]*Seen
	Census
	// BrakeLifted is when each fleet's replacement last resumed.
	BrakeLifted map[v1.Ref]time.Time

	// Listed is true once a listing has been tried to its end.
	Listed bool
	// LinodeErr is why the last listing failed.
	LinodeErr *cloud.Error
	// Maintenance is Linode's answer as of MaintenanceAt.
	Maintenance   map[int]bool
	MaintenanceAt time.Time
	// Refusals holds back the creates of a set, by its name.
	Refusals map[string]Trouble
	// Balancers has the NodeBalancer ports that machines use.
	Balancers map[cloud.Balancer]*Balancer
	// GroupErrs is why a placement group could not be made or removed, by label.
	GroupErrs map[string]Trouble
	// Linger is how long a deleted instance tends to stay visible.
	Linger time.Duration
}

// Census counts machines over the whole cluster.
type Census struct{ Machines, Enrolled, Silent int }

// Add counts a machine in, or out if n is -1.
func (c *Census) Add(m *v1.Machine, n int) {
	c.Machines += n
	if m.Status.Agent != nil && !m.Status.Instance.Gone {
		c.Enrolled += n
		if lifecycle.Silent(m) {
			c.Silent += n
		}
	}
}

// Trouble is a call that failed and is tried again later.
type Trouble struct {
	Err     *cloud.Error
	Count   int
	RetryAt time.Time
}

// Balancer is what is known of one NodeBalancer port.
type Balancer struct {
	// Nodes is keyed by label. It is nil until listed, and again after a write
	// whose outcome is unknown.
	Nodes map[string][]cloud.Node
	Trouble
}

// Seen is what the leader has observed of one machine.
type Seen struct {
	Report *agentproto.Report
	// HeardAt is zero if this leader has not heard the agent.
	HeardAt time.Time
	// NotReadySince is when its checks were first seen failing.
	NotReadySince time.Time
	// Vouched is true while gossip peers see it.
	Vouched bool

	// Instance is Linode's answer to a question asked at InstanceAt.
	Instance   *cloud.Instance
	InstanceAt time.Time
	// ExcusedAt is when it was last seen in maintenance or a transition.
	ExcusedAt time.Time
	// Unlisted is true if a listing left it out; Gone, if a GET then said 404.
	Unlisted, Gone bool

	// UnsettledAt is the last time that a create may have taken effect unseen.
	// That includes any by an earlier leader.
	UnsettledAt time.Time
	// SoughtAt is when a search for its label last began that found nothing.
	SoughtAt time.Time
	// Foreign is an instance that has its label and not the cluster's tag.
	Foreign int
	// DeletedAt is when Linode accepted its delete.
	DeletedAt time.Time

	// Busy is true while a call for it is out.
	Busy bool
	// Trouble is its last call, if that failed, and FailedOp what it was.
	Trouble
	FailedOp cloud.Op
}

var unseen Seen

func (w *World) seen(m *v1.Machine) *Seen {
	if s := w.Seen[string(m.UID)]; s != nil {
		return s
	}
	return &unseen
}

// Next is what a planner asks of the leader.
type Next struct {
	// WakeAt is when to plan again if nothing else happens. Zero means never.
	WakeAt time.Time
	// Call is the one call that a machine wants now.
	Call *cloud.Call
	// Maintenance asks for Linode's maintenance list, and Nodes for listings of
	// NodeBalancer ports.
	Maintenance bool
	Nodes       []cloud.Balancer
	// Size is how many machines a fleet or a run had to look at.
	Size int
	// Watchful asks for a fleet to be planned when the cluster-wide counts change.
	Watchful bool
}

// WakeBy makes WakeAt no later than t.
func (n *Next) WakeBy(t time.Time) {
	if !t.IsZero() && (n.WakeAt.IsZero() || t.Before(n.WakeAt)) {
		n.WakeAt = t
	}
}

// passed reports whether t has come, and otherwise asks to be woken then.
func (n *Next) passed(now, t time.Time) bool {
	if now.Before(t) {
		n.WakeBy(t)
		return false
	}
	return true
}

func latest(times ...time.Time) (last time.Time) {
	for _, t := range times {
		if t.After(last) {
			last = t
		}
	}
	return last
}

func stamp(t time.Time) *metav1.MicroTime { return &metav1.MicroTime{Time: t} }
