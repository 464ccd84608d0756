package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/table"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// This file has the pages of jobs, and of the runs of jobs and release commands.

type jobRow struct {
	*v1.Job
	Schedule, Last, Outcome, Next string
}

func rowOfJob(job *v1.Job) jobRow {
	row := jobRow{Job: job, Schedule: view.Schedule(job)}
	row.Last, row.Outcome, row.Next = table.JobTimes(job, time.Now())
	return row
}

type jobsData struct {
	Jobs  []jobRow
	Pager pager
}

func (d *Dashboard) jobs(r *request) (page, error) {
	list, pager := paged(r.state.Status.Jobs, r.URL)
	return page{Title: "Jobs", Section: "jobs", Refresh: fromMirror, template: "jobs-page", Data: jobsData{each.Map(list, rowOfJob), pager}}, nil
}

type jobData struct {
	jobRow
	Actions []offer
	Facts   []view.Fact
	Runs    runList
	Events  []*v1.Event
}

func (d *Dashboard) job(r *request, job *v1.Job) jobData {
	return jobData{
		jobRow: rowOfJob(job), Actions: offers(r.state, job), Facts: view.JobFacts(job), Runs: d.runList(r, job),
		Events: first(r.state.Events(func(e *v1.Event) bool { return e.InvolvedObject == v1.RefOf(job) && !predates(e, job) }), 12),
	}
}

type runRow struct {
	v1.Run
	Took string
	// Output is the path of its output, if it has any that the user may read.
	Output string
}

type runList struct {
	Rows  []runRow
	Pager pager
	Err   error
}

// runList has the newest first.
func (d *Dashboard) runList(r *request, of v1.Object) (list runList) {
	runs, err := d.runsOf(r, of)
	runs, list.Pager = paged(runs, r.URL)
	list.Err, list.Rows = err, each.Map(runs, func(run v1.Run) runRow {
		row := runRow{Run: run}
		if view.Started(run) {
			row.Took = view.Took(run, time.Now())
		}
		if view.Started(run) && may(r.state.User, v1.RoleOperator) {
			row.Output = href(v1.RefOf(of)) + "/runs/" + url.PathEscape(run.ID) + "?" + url.Values{"machine": {run.Machine}, "attempt": {fmt.Sprint(run.Attempt)}}.Encode()
		}
		return row
	})
	return list
}

func (d *Dashboard) runsOf(r *request, of v1.Object) ([]v1.Run, error) {
	if !r.state.Cluster.Quorum || r.state.Err != nil {
		return nil, refusal{http.StatusServiceUnavailable, "No quorum", "The runs need a quorum of servers."}
	}
	return d.runs.get(fmt.Sprint(of.GetUID(), of.GetResourceVersion()), time.Second, func() ([]v1.Run, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), 2*time.Second)
		defer cancel()
		list, err := objects(d.client, of).Runs(ctx, of.GetName())
		slices.Reverse(list)
		return list, err
	})
}

type outputData struct {
	v1.Run
	Of    v1.Ref
	Lines []logLine
	// Tail is true if the machine no longer has the output.
	Tail bool
	Err  error
}

func (d *Dashboard) output(r *request) (page, error) {
	of, err := r.named()
	if err != nil {
		return page{}, err
	} else if !may(r.state.User, v1.RoleOperator) {
		return page{}, refusal{http.StatusForbidden, "Not allowed", "A run's output needs the role operator. Ask an admin."}
	}
	runs, err := d.runsOf(r, of)
	if err != nil {
		return page{}, err
	}
	query := r.URL.Query()
	run, found := each.Find(runs, func(run v1.Run) bool {
		attempt := strconv.Itoa(int(run.Attempt))
		return view.Started(run) && run.ID == r.PathValue("id") && cmp.Or(query.Get("machine"), run.Machine) == run.Machine && cmp.Or(query.Get("attempt"), attempt) == attempt
	})
	if !found {
		return page{}, notFound("There is no such run. It may have left the history.")
	}
	data := outputData{Run: run, Of: v1.RefOf(of)}
	var text strings.Builder
	data.Err = objects(d.client, of).RunOutput(r.Context(), of.GetName(), run, false, func(e v1.LogEvent) bool {
		text.WriteString(e.Text)
		data.Tail = data.Tail || e.Tail
		return true
	})
	data.Lines = keyedLines(printed(func(p *terminal.Printer) { p.Printf("%s", text.String()) }))
	p := page{Title: "Run " + run.ID + " of " + data.Of.String(), Section: "overview", template: "output", Data: data}
	if data.Of.Kind == v1.KindJob {
		p.Section = "jobs"
	}
	if run.Outcome == host.RunRunning {
		p.Refresh = fromAgent
	}
	return p, nil
}
