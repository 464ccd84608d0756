package metrics

import (
	"slices"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/table"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var endings = []host.RunOutcome{host.RunSucceeded, host.RunFailed, host.RunUnknown}

// jobs labels with job_name, since Prometheus gives every series a job of its own.
func (g gauges) jobs(view state.View) {
	for _, job := range state.Jobs.List(view) {
		status, fleet := &job.Status, ""
		if status.Fleet.Name != "" {
			fleet = status.Fleet.String()
		}
		add := func(name, help string, value float64, more ...string) {
			g.add(name, help, value, append([]string{"fleet", fleet, "job_name", job.Name}, more...)...)
		}
		add("job_running", "1 while a run is under way.", one(status.Current != nil && status.Current.Outcome == host.RunRunning))
		add("job_trouble", "1 while the job needs an operator.", one(slices.ContainsFunc(status.Waiting, func(w v1.Wait) bool { return w.Trouble })))
		add("job_missed", "1 from a scheduled moment that got no run until a later run succeeds.", one(status.Missed != nil))
		for _, outcome := range endings {
			add("job_last_outcome", "1 for the outcome of the latest run that has ended.", one(status.Last != nil && status.Last.Outcome == outcome), "outcome", string(outcome))
		}
		history := state.RunsOf(view, v1.RefOf(job))
		for _, outcome := range append([]host.RunOutcome{host.RunSkipped}, endings...) {
			count := each.Count(history, func(run *state.Run) bool { return run.Outcome == outcome })
			add("job_history_runs", "Runs in the history that is kept, by outcome.", float64(count), "outcome", string(outcome))
		}
		if at := status.LastSuccess; at != nil {
			add("job_last_success_timestamp_seconds", "When a run last succeeded on all its machines.", float64(at.Unix()))
		}
		if at := status.Next; at != nil {
			add("job_next_timestamp_seconds", "The next scheduled moment.", float64(at.Unix()))
		}
	}
}

// app reports a fleet's application and its release command, if it has them.
func (g gauges) app(view state.View, owner v1.Owner) {
	ref := v1.RefOf(owner)
	if h := state.HistoryOf(view, ref); h != nil && h.Current().Template.Spec.App != nil {
		app := h.Current().Template.Spec.App
		g.add("app_info", "The application of the current revision.", 1, "fleet", ref.String(), "app", table.App(app), "digest", app.Digest)
	}
	if v1.ReleaseOf(owner) == nil {
		return
	}
	history := state.RunsOf(view, ref)
	for _, outcome := range append([]host.RunOutcome{host.RunRunning}, endings...) {
		is := len(history) > 0 && history[len(history)-1].Outcome == outcome
		g.add("release_last_outcome", "1 for the outcome of the release command's latest run.", one(is), "fleet", ref.String(), "outcome", string(outcome))
	}
}
