package daemon

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/agent/internal/link"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/agent/internal/task"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/service"
)

// loop is the agent's state. Only the goroutine in run touches what changes.
type loop struct {
	Options
	ctx     context.Context
	stop    context.CancelFunc
	store   *state.Store
	link    *link.Link
	output  *output.Log
	peers   *peers
	tasks   *task.Set
	events  chan func()
	workers sync.WaitGroup
	started time.Time
	// wakeAt is the earliest time that this pass asked to be run again.
	wakeAt time.Time

	work, saved state.Work
	// server is the one that the link leads to, if any.
	server string
	gone   bool
	// instructed is set once orders have come since the agent started. Those
	// from disk may be out of date, and lack their Secrets.
	instructed bool
	gossipKeys string
	gossipPort int

	boot          boot
	keys          keys
	checks        checks
	drain, resume sequence
	runs          runs
	diffs         diffs
	secrets       secrets
	upkeep        upkeep
	volumes       volumes
	lists         lists
	reloads       reloads
	gauges        gauges
	site          launch.Site
	private       private
	fetches       fetches
	app           application
	jobs          jobs
}

func (l *loop) run() error {
	var refused error
	l.workers.Go(func() {
		refused = l.link.Run(l.ctx)
		l.stop()
	})
	l.workers.Go(func() {
		l.peers.run(l.ctx, func(keys string, port int) { l.post(l.ctx, func() { l.gossipKeys, l.gossipPort = keys, port }) })
	})
	l.peers.follow(l.store.Get())
	l.watchBoot()
	l.recoverJobs()
	l.checks.showOutcomes(l.work)

	supervisor := service.Ready()
	wake := time.NewTimer(0)
	for l.ctx.Err() == nil {
		select {
		case <-l.ctx.Done():
			continue
		case <-supervisor.Watchdog:
			supervisor.Ping()
			continue
		case <-wake.C:
		case event := <-l.events:
			event()
		}
		l.reconcile(time.Now())
		supervisor.Show(l.status())
		if wake.Stop(); !l.wakeAt.IsZero() {
			wake.Reset(time.Until(l.wakeAt))
		}
	}
	supervisor.Stopping()
	l.workers.Wait()
	l.tasks.Wait()
	l.app.keeper.Wait()
	return refused
}

// post has the loop run an event, unless ctx has ended by then. That keeps the
// last words of cancelled work from being taken for those of its successor.
func (l *loop) post(ctx context.Context, event func()) {
	select {
	case <-ctx.Done():
	case l.events <- func() {
		if ctx.Err() == nil {
			event()
		}
	}:
	}
}

// reconcile starts and stops work to match the orders, then reports.
func (l *loop) reconcile(now time.Time) {
	l.wakeAt = time.Time{}
	l.reconcileWipe()
	l.reconcileVolumes(now)
	l.reconcileLists(now)
	l.reconcileJobs(now)
	l.reconcileApp(now)
	l.reconcileSteps(now)
	l.reconcileRuns(now)
	l.reconcileFetches(now)
	l.reconcileUpkeep(now)
	l.reconcileChecks()
	l.reconcileSecrets(now)
	l.reconcileKeys(now)
	l.reconcileGauges()
	l.diffs.expire(now, l.wakeBy)
	l.save()
	// A restarted agent first gives its checks a moment, or every restart would
	// make a serving machine look unready.
	unjudged := l.checks.settling && l.checks.verdict == nil || l.volumes.unchecked() || l.app.unseen()
	if patience := l.started.Add(firstVerdictWait); unjudged && l.server == "" && now.Before(patience) {
		l.wakeBy(patience)
		return
	}
	l.link.Report(l.report())
}

// due reports whether the time has come, and otherwise wakes the loop for it.
func (l *loop) due(at, now time.Time) bool {
	if at.After(now) {
		l.wakeBy(at)
	}
	return !at.After(now)
}

func (l *loop) wakeBy(t time.Time) {
	if l.wakeAt.IsZero() || t.Before(l.wakeAt) {
		l.wakeAt = t
	}
}

func (l *loop) save() {
	if reflect.DeepEqual(l.work, l.saved) {
		return
	}
	l.saved = l.work
	l.update(func(s *state.State) { s.Work = l.work })
}

func (l *loop) update(change func(*state.State)) {
	if err := l.store.Update(change); err != nil {
		l.Log.Error("cannot save progress; after a restart, work may be done again", "error", err)
	}
}

// orders are those in force, which are empty before the first and once the machine is gone.
func (l *loop) orders() *agentproto.Orders {
	if l.work.Orders == nil || l.gone {
		return &agentproto.Orders{}
	}
	return l.work.Orders
}

func (l *loop) commands() command.Runner {
	orders := l.orders()
	return command.Runner{StateDir: l.StateDir, Machine: orders.Machine, InstanceID: orders.InstanceID, Region: orders.Region, Slot: slotVariables(orders.Slot), Log: l.output}
}

func (l *loop) hear(event link.Event) {
	message := event.Message
	if message == nil {
		l.loseLists()
		l.tasks.HangUp()
		l.server = ""
		if event.Gone && !l.gone {
			l.Log.Warn("the cluster no longer has this machine; leaving the host as it is, and asking again now and then")
			l.setGone(true)
		}
		return
	}
	l.server = event.Server
	if l.gone {
		l.setGone(false)
	}
	if message.Cluster != nil {
		l.peers.follow(l.store.Get())
	}
	if message.Orders != nil {
		l.obey(*message.Orders)
	}
	if message.Members != nil {
		l.learnMembers(message.Members)
	}
	if message.Task != nil {
		l.tasks.Handle(l.ctx, *message.Task, l.commands())
	}
	if q := message.Question; q != nil && q.Reach != nil {
		l.workers.Go(func() { l.link.Answer(l.peers.reach(l.ctx, q.ID, *q.Reach)) })
	} else if q != nil {
		l.link.Answer(l.answer(*q))
	}
}

func (l *loop) setGone(gone bool) {
	l.gone, l.instructed = gone, false
	l.update(func(s *state.State) { s.Gone = gone })
	l.peers.follow(l.store.Get())
}

func (l *loop) obey(orders agentproto.Orders) {
	files := orders.Secrets
	orders.Secrets = nil
	l.output.Hide(files)
	values := takePrivate(&orders, l.output)
	if l.work.Orders != nil && orders.OlderThan(l.work.Orders) {
		l.Log.Debug("ignoring old orders", "epoch", orders.Epoch, "index", orders.Index)
		// A server that lags may never send these again. If they say the same as
		// the orders in force, they at least confirm those.
		if orders.Index = l.work.Orders.Index; l.instructed || !reflect.DeepEqual(&orders, l.work.Orders) {
			return
		}
		files = l.secrets.keeper.AsOnDisk(files)
	}
	if l.output.Withhold.Load() {
		l.output.Hide(l.secrets.keeper.Held(files...)) // Until its turn, a file has a value that the orders lack.
		l.output.Withhold.Store(false)
	}
	l.work.Orders, l.instructed, l.secrets.files, l.private = &orders, true, files, values
	l.keepSecrets()
}
