// Package plan holds what all planners share: the World that they look at, and
// the forms in which they answer. Each decision has a package below this one.
//
// A planner does no I/O, reads no clock and takes its random numbers from the
// World, so a simulation can replay it. It is not a pure function: it writes
// records to a draft of the state, and may remember what it learns until the term
// ends. It returns the Linode calls that it wants, and when to look again. The
// leader commits the draft before it makes any call.
package plan

import (
	"math/rand/v2"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/autoscale"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// BlobGrace leaves time between an upload and the apply that refers to it.
const BlobGrace = time.Hour

// Settings are the server settings that planning depends on.
type Settings struct {
	Heartbeat, Inventory time.Duration
	MaxMachines          int
	// Agents gives the same Offer at every call. It is a function since the first reads the packages.
	Agents func() Offer
}

// Silence is how long an agent may go unheard.
func (s Settings) Silence() time.Duration { return agentproto.SilentAfter * s.Heartbeat }

// World is what the leader knows beyond the replicated state. None of it
// survives a failover, which is why every timer in it starts over. The leader
// and the answers to calls change it, and a planner changes only what it keeps there itself.
type World struct {
	Settings
	Now  time.Time
	Rand *rand.Rand
	// TermStart is when this leader began to act: at its election, or when the cluster was last resumed.
	TermStart time.Time
	// Stall is the last time that the leader was paused, or too short of CPU to hear its agents.
	Stall Stall
	// Seen is keyed by machine uid.
	Seen map[string]*Seen
	// ByID and ByLabel give a machine's uid from what Linode calls its instance.
	ByID    map[int]string
	ByLabel map[string]string
	Census
	// BrakeLifted is when each fleet's replacement last resumed.
	BrakeLifted map[v1.Ref]time.Time

	// Listed is true once a listing has been tried to its end.
	Listed bool
	// LinodeErr is why the last listing failed.
	LinodeErr *cloud.Error
	// Throttle is set while Linode's rate limit holds calls back for long.
	Throttle Throttle
	// Maintenance is Linode's answer as of MaintenanceAt.
	Maintenance   map[int]bool
	MaintenanceAt time.Time
	// Refusals holds back the creates of a set, by its name.
	Refusals map[string]Trouble
	// SoldOut has the types that a set's creates pass over for its fallbackTypes.
	SoldOut map[string]SoldOut
	// Totals has the last answer to each Prometheus query.
	Totals map[Subject]autoscale.Reading
	// Ports has the NodeBalancer ports that machines use.
	Ports map[cloud.Balancer]*Port
	// Serving counts, for each port, the Ready machines that are on record as getting its traffic.
	Serving map[cloud.Balancer]int
	// GroupWaits says, by label, why a placement group is not yet made or removed.
	GroupWaits map[string]reason.Waits
	// Linger is how long a deleted instance usually stays visible. Once it is
	// learnt, a delete needs only one look.
	Linger       time.Duration
	LingerLearnt bool
	LastDeleteAt time.Time

	inherited map[v1.Ref]bequest
}

// NewWorld returns a world in which nothing has been observed.
func NewWorld(settings Settings, now time.Time, random *rand.Rand) *World {
	return &World{
		Settings: settings, Now: now, TermStart: now, Rand: random,
		Seen: map[string]*Seen{}, ByID: map[int]string{}, ByLabel: map[string]string{}, inherited: map[v1.Ref]bequest{},
		BrakeLifted: map[v1.Ref]time.Time{}, Refusals: map[string]Trouble{}, GroupWaits: map[string]reason.Waits{},
		Ports: map[cloud.Balancer]*Port{}, Serving: map[cloud.Balancer]int{}, SoldOut: map[string]SoldOut{}, Totals: map[Subject]autoscale.Reading{},
	}
}

// Observed returns a copy of what is known of the agents and the ports, for judging a request outside the leader's loop.
func (w *World) Observed() *World {
	c := NewWorld(w.Settings, w.Now, nil)
	c.TermStart, c.Stall, c.Census = w.TermStart, w.Stall, w.Census
	for uid, s := range w.Seen {
		c.Seen[uid] = &Seen{Report: s.Report, HeardAt: s.HeardAt}
	}
	for b, port := range w.Ports {
		c.Ports[b] = &Port{ListedAt: port.ListedAt}
	}
	return c
}

// Census counts machines over the whole cluster.
type Census struct{ Machines, Enrolled, Silent int }

// Count counts a machine in, or out if n is -1.
func (c *Census) Count(m *v1.Machine, n int) {
	c.Machines += n
	if m.Status.Agent != nil && !lifecycle.Ended(m) {
		c.Enrolled += n
		if lifecycle.Silent(m) && !lifecycle.DownForUpkeep(m) {
			c.Silent += n
		}
	}
}

// CountServing counts a machine in, or out if n is -1.
func (w *World) CountServing(m *v1.Machine, n int) {
	for _, node := range m.Status.Nodes {
		if port := lifecycle.PortOf(node.NodeBalancer); m.Status.ReadySince != nil && node.Mode == cloud.ModeAccept {
			if w.Serving[port] += n; w.Serving[port] == 0 {
				delete(w.Serving, port)
			}
		}
	}
}

// SoldOut lists the types that Linode last refused for lack of capacity.
type SoldOut struct {
	Types []string
	At    time.Time
}

// Throttle says until when Linode refuses a kind of call.
type Throttle struct {
	Calls string
	Until time.Time
	// OfSlots is true if only slots make such calls.
	OfSlots bool
}

// Port is what is known of one NodeBalancer port.
type Port struct {
	cloud.Port
	// Nodes is keyed by label, as of a listing that began at ListedAt.
	Nodes    map[string][]cloud.Node
	ListedAt time.Time
	// UpAt has the last listing in which each label's node passed a real check.
	UpAt map[string]time.Time
	// Writes has the last write to each label's nodes.
	Writes map[string]Writes
	Trouble
}

// Sends reports whether the port gives a node traffic.
func (p *Port) Sends(n cloud.Node) bool {
	healthy := n.Status == cloud.NodeUp || p.Check == cloud.CheckNone && n.Status != cloud.NodeDown
	return healthy && (p.UDP || n.Mode == cloud.ModeAccept)
}

// Latest returns the last of some times.
func Latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// Stamp is a time as records hold it.
func Stamp(t time.Time) *metav1.MicroTime { return &metav1.MicroTime{Time: t} }
