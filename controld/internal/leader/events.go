package leader

import (
	"maps"
	"reflect"
	"strconv"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/notify/trouble"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/autoscale"
)

// Event is Heard, Sampled, Measured, Vouched, Starved, Noticed, Done or Ask.
type Event interface{ event() }

// Heard says that an agent spoke. A heartbeat repeats its last report, so one
// that went astray is soon made good.
type Heard struct {
	UID    string
	At     time.Time
	Report *agentproto.Report
}

// Sampled is an agent's measurement of its gauges.
type Sampled struct {
	UID     string
	At      time.Time
	Samples []agentproto.Sample
}

// Measured is the answer to a Prometheus query.
type Measured struct {
	Query plan.Subject
	autoscale.Reading
}

// Vouched says whether other machines can reach a machine.
type Vouched struct {
	UID   string
	Alive bool
}

// Starved says that this server has lacked the time to hear its agents.
type Starved struct{}

// Noticed is all the trouble that one duty finds now, which no record shows.
type Noticed struct {
	By    string
	Found []trouble.Finding
}

// Done is the result of a Job.
type Done struct {
	ID     uint64
	Result cloud.Result
}

// Ask puts an operator's own call through the scheduler. Its Job has the same Ticket.
type Ask struct {
	Ticket uint64
	Call   cloud.Call
}

func (Heard) event()    {}
func (Sampled) event()  {}
func (Measured) event() {}
func (Vouched) event()  {}
func (Starved) event()  {}
func (Noticed) event()  {}
func (Done) event()     {}
func (Ask) event()      {}

// Job is a call to make once the step's writes are committed.
type Job struct {
	ID   uint64
	Call cloud.Call
	// UID is the machine that it is for, if any.
	UID    string
	Ticket uint64

	request plan.Request
	askedAt time.Time
}

func newJob(r plan.Request) *Job {
	job := &Job{Call: r.Call, request: r}
	if r.For.Kind == plan.OfMachine {
		job.UID = r.For.Name
	}
	return job
}

func (c *Core) handle(e Event) {
	switch e := e.(type) {
	case Heard:
		c.heard(e)
	case Sampled:
		if seen := c.world.Seen[e.UID]; seen != nil && e.At.After(seen.SampledAt) {
			seen.Samples, seen.SampledAt = e.Samples, e.At
		}
	case Measured:
		maps.DeleteFunc(c.world.Totals, func(_ plan.Subject, r autoscale.Reading) bool { return e.At.Sub(r.At) > time.Hour })
		c.world.Totals[e.Query] = e.Reading
		c.answered(e.Query)
	case Vouched:
		if seen := c.world.Seen[e.UID]; seen != nil && seen.PeersReach != e.Alive {
			seen.PeersReach = e.Alive
			c.notify(plan.Subject{Kind: plan.OfMachine, Name: e.UID})
		}
	case Starved:
		c.stalled(c.world.Now)
	case Noticed:
		c.notice(e)
	case Ask:
		job := newJob(plan.Request{Call: e.Call, For: plan.Subject{Kind: "ask", Name: strconv.FormatUint(e.Ticket, 10)}})
		job.Ticket = e.Ticket
		c.scheduler.want(job)
	case Done:
		c.done(e)
	}
}

func (c *Core) notice(e Noticed) {
	for _, s := range c.ledger.Notice(e.By, e.Found) {
		c.wake(s)
	}
}

func (c *Core) heard(e Heard) {
	seen := c.world.Seen[e.UID]
	// Two servers can relay one agent for a while, the old link's news last.
	if seen == nil || seen.Report != nil && seen.HeardAt.Sub(e.At) > c.world.Heartbeat/4 {
		return
	}
	c.rewind.Heard(c.d, c.world, e.UID, e.Report)
	gap := e.At.Sub(seen.HeardAt)
	late, returned := gap >= c.world.Silence(), seen.Report == nil || c.index.silent[e.UID]
	if late && !returned && c.world.Stall.To.After(seen.HeardAt) {
		// The gap is the leader's own, so no timer starts over. Only as much of it counts as any gap may last.
		unwatched := gap - c.world.Silence()
		seen.NotReadySince, seen.RevisionAt = seen.NotReadySince.Add(unwatched), seen.RevisionAt.Add(unwatched)
	} else if late {
		returned = true
	}
	seen.HeardAt = e.At
	c.answered(plan.Subject{Kind: plan.OfAgent, Name: e.UID})
	if !late && !returned && reflect.DeepEqual(seen.Report, e.Report) {
		return
	}
	if returned || seen.Report.Ready || seen.HurtByChange && seen.Report.Revision != e.Report.Revision {
		seen.NotReadySince = e.At
	}
	seen.HurtByChange = seen.HurtByChange && (seen.Report == nil || !seen.Report.Ready)
	if returned || seen.Report.Revision != e.Report.Revision {
		seen.RevisionAt = e.At
	}
	seen.Report = e.Report
	if len(e.Report.DryRuns) > 0 {
		c.wakeAll(&c.watchful)
	}
	c.notify(plan.Subject{Kind: plan.OfMachine, Name: e.UID})
}
