package machine

import (
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func whyAppFails(failure *agentproto.AppFailure) reason.Reason {
	if failure.Crashing {
		return reason.AppCrashing
	}
	return reason.AppFailed
}

// explainFetch names a failure to fetch the application that a machine is to run, now or next, or a lack of room to start it.
func explainFetch(p *plan.Step) {
	if p.Seen.Report == nil || len(p.Seen.Report.Fetched) == 0 {
		return
	}
	if why := p.Seen.Report.NoRoom; why != "" {
		p.Trouble(reason.DiskFull, why, "you free some space, or replace the machine")
		return
	}
	for _, app := range []*v1.App{p.M.Spec.App, state.HistoryOf(p.State, v1.RefOf(p.Owner)).Current().Template.Spec.App} {
		if app == nil {
			continue
		}
		if fetched, _ := p.Seen.Report.Fetch(app.Digest); fetched.Failure != "" {
			p.Trouble(reason.FetchFailed, fetched.Failure, "the agent, which keeps trying, has fetched it")
			return
		}
	}
}

// observeApp has a machine take a turn if it runs another application than its record says, as after a restore.
func observeApp(p *plan.Step) {
	s, report := &p.M.Status, p.Seen.Report
	if report != nil && report.AppKept && s.Update == nil && s.Revision.InPlace != lifecycle.UnknownTemplate {
		s.Revision.InPlace = lifecycle.UnknownTemplate
		p.M.Generation++
	}
}
