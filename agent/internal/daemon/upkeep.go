package daemon

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/agent/internal/upgrade"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/pkg/api/host"
)

const (
	// The tools take seconds of CPU, so they are asked less often than Debian's file is looked at.
	askToolHeartbeats = 90
	upgradePoll       = 500 * time.Millisecond
	// A new agent confirms itself once it has kept one link for so many heartbeats.
	trialHeartbeats = 2
)

// upkeep is the state of the watch for reboots, and of an upgrade.
type upkeep struct {
	report    agentproto.UpkeepReport
	stopWatch context.CancelFunc
	// begun is the last upgrade that this process has handed over, or tried to.
	begun string
	// starting is true until then. A second upgrade would share its folder.
	starting bool
	// linkedAt is zero without a link.
	linkedAt time.Time
	// settled is true once the folder is known to hold no upgrade that is under way.
	settled bool
}

func newUpkeep(options Options) upkeep {
	u := upkeep{report: agentproto.UpkeepReport{Boot: system.Boot()}}
	if options.Confine == "" {
		u.report.Package = upgrade.Package()
	}
	return u
}

func (l *loop) reconcileUpkeep(now time.Time) {
	u := &l.upkeep
	switch watch := l.orders().WatchReboot; {
	case watch && u.stopWatch == nil:
		ctx, cancel := context.WithCancel(l.ctx)
		u.stopWatch = cancel
		l.workers.Go(func() { l.watchReboot(ctx) })
	case !watch && u.stopWatch != nil:
		u.stopWatch()
		u.stopWatch, u.report.RebootRequired, u.report.RebootUnknown = nil, nil, ""
	}
	if l.server == "" {
		u.linkedAt = time.Time{}
	} else if u.linkedAt.IsZero() {
		u.linkedAt = now
	}
	if !u.settled {
		l.followUpgrade(now)
	}
	order, s := l.orders().Upgrade, l.situation()
	atRest := l.runs.active == idle && len(l.jobs.unfinished()) == 0 && !l.fetches.installing
	if order != nil && !u.starting && order.ID != u.begun && order.ID != u.report.Upgraded && s.inTouch && !s.frozen && atRest {
		l.startUpgrade(*order)
	}
}

func (l *loop) watchReboot(ctx context.Context) {
	flag, toolAsks, unknown := system.RebootFlag, false, ""
	if l.Confine != "" {
		flag = filepath.Join(l.StateDir, filepath.Base(flag))
	}
	for beat := 0; ctx.Err() == nil; beat++ {
		if beat%askToolHeartbeats == 0 && l.Confine == "" {
			asking, cancel := context.WithTimeout(ctx, 2*time.Minute)
			var err error
			if toolAsks, err = system.NeedsReboot(asking); err != nil {
				unknown = err.Error()
			} else {
				unknown = ""
			}
			cancel()
		}
		_, err := os.Stat(flag)
		required, why := toolAsks || err == nil, unknown
		l.post(ctx, func() { l.upkeep.report.RebootRequired, l.upkeep.report.RebootUnknown = &required, why })
		backoff.Sleep(ctx, l.store.Get().Heartbeat())
	}
}

func (l *loop) followUpgrade(now time.Time) {
	u, folder := &l.upkeep, upgrade.In(l.StateDir)
	progress := folder.Progress()
	if u.settled = progress.ID == "" || progress.Ended; progress.Ended {
		u.report.Upgraded, u.report.Failure = progress.ID, text.Line(l.output.Clean(progress.Failure), 600)
	}
	if u.settled {
		return
	}
	l.wakeBy(now.Add(upgradePoll))
	if progress.OnTrial && !u.linkedAt.IsZero() && now.Sub(u.linkedAt) >= trialHeartbeats*l.store.Get().Heartbeat() {
		if err := folder.Confirm(); err != nil {
			l.Log.Error("cannot confirm the upgrade, so it will be undone", "error", err)
		}
	}
}

func (l *loop) startUpgrade(order agentproto.Upgrading) {
	l.upkeep.begun, l.upkeep.starting = order.ID, true
	l.save() // The way back keeps a copy.
	job := upgrade.Job{
		Upgrading: order, Folder: upgrade.In(l.StateDir), Package: l.upkeep.report.Package, Commands: l.commands(), Fetch: l.link.FetchPackage,
		Patience: agentproto.UpgradePatience(host.Duration(l.store.Get().Heartbeat())).Std(),
	}
	l.workers.Go(func() {
		err := job.Start(l.ctx)
		l.post(l.ctx, func() {
			if l.upkeep.starting, l.upkeep.settled = false, false; err != nil {
				l.Log.Error("cannot upgrade", "version", order.Version, "error", err)
				l.upkeep.report.Upgraded, l.upkeep.report.Failure = order.ID, text.Line(err.Error(), 600)
			}
		})
	})
}
