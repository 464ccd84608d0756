package daemon

import (
	"encoding/json"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/version"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// resultBudget is the part of a message that results may fill, between them.
const resultBudget = agentproto.MaxMessageBytes * 3 / 4

// maxProblem keeps a message, with the mark of a cut, within what a server stores.
const maxProblem = 590

func (l *loop) report() agentproto.Report {
	orders := l.orders()
	report := agentproto.Report{
		Version:      version.String(),
		Capabilities: agentproto.Capabilities(),
		Orders:       agentproto.Position{Epoch: orders.Epoch, Index: orders.Index},
		Revision:     l.checks.revision,
		Drain:        l.drainReport(),
		Resume:       l.stepsReport(&l.resume, orders.Resume, l.checks.shownResume),
		GossipKeys:   l.gossipKeys,
		GossipPort:   l.gossipPort,
		Upkeep:       new(l.upkeep.report),
		Slot:         l.slotReport(),
		Discovery:    l.listsReport(),
		BootFailure:  l.bootReport(),
		Secrets:      l.secretsReport(),
		KeysError:    l.keys.problem,
		AppKept:      l.situation().keepsApp(),
		AppStarting:  l.app.unseen() || l.app.health.Up && l.checks.verdict == nil,
		NoRoom:       l.app.noRoom,
		AppFailure:   l.appFailure(),
		Fetched:      l.fetchedReport(),
		Runs:         l.jobsReport(),
	}
	if verdict := l.checks.verdict; verdict != nil {
		report.Faltering, report.Checks = verdict.Faltering, verdict.Checks
	}
	if l.app.health.Faltering {
		report.Faltering = host.AppCheck
	}
	report.Ready, report.NotReady = l.readiness()
	share := resultBudget / (len(l.work.DryRuns) + 1)
	if orders.Config != nil {
		config := agentproto.ConfigReport{ID: orders.Config.ID}
		if l.checks.shownApply.ID == config.ID && l.work.Apply.ID == config.ID {
			config = l.checks.shownApply
		}
		if config.Drift != nil {
			config.Drift = new(fit(*config.Drift, share))
		}
		report.Config = &config
	}
	for id, result := range l.work.DryRuns {
		if report.DryRuns == nil {
			report.DryRuns = map[string]host.Result{}
		}
		report.DryRuns[id] = fit(result, share)
	}
	return report
}

// fit shortens a result's lists until it takes at most limit bytes. A report
// over the message limit would end every link that carried it.
func fit(result host.Result, limit int) host.Result {
	for len(result.Changes) > 0 || len(result.Unjudged) > 1 {
		if encoded, err := json.Marshal(result); err == nil && len(encoded) <= limit {
			break
		}
		if len(result.Unjudged) > max(1, len(result.Changes)) { // The message has their number.
			result.Unjudged = result.Unjudged[:len(result.Unjudged)/2]
			continue
		}
		half := len(result.Changes) / 2
		result.Omitted += len(result.Changes) - half
		result.Changes = result.Changes[:half]
	}
	return result
}

// status is the line that `systemctl status` shows.
func (l *loop) status() string {
	if l.gone {
		return "The cluster no longer has this machine; changing nothing"
	}
	status := "Looking for a server; " + l.listsAge()
	if l.server != "" {
		status = "Connected to " + l.server + "; "
	}
	ready, reason := l.readiness()
	switch drain := l.drainReport(); {
	case drain != nil && drain.Done:
		return status + "drained"
	case drain != nil:
		return status + "draining: " + drain.Message
	case l.runs.active != idle:
		return status + string(l.runs.active) + " in progress"
	case ready:
		return status + "ready"
	}
	return status + "not ready: " + reason
}
