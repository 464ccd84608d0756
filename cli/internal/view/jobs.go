package view

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// JobFacts says what a job's columns leave out.
func JobFacts(job *v1.Job) []Fact {
	moment := func(t *metav1.Time) string {
		if t == nil {
			return ""
		}
		return t.UTC().Format(time.RFC3339)
	}
	return known(
		Fact{"Timeout", job.Spec.Timeout.String()}, Fact{"Retries", fmt.Sprint(job.Spec.Retries)},
		Fact{"Next run", moment(job.Status.Next)}, Fact{"Succeeded", moment(job.Status.LastSuccess)},
	)
}

// Schedule gives a job's cron line with its time zone.
func Schedule(job *v1.Job) string {
	if s := job.Spec.Schedule; s != nil {
		return s.Cron + " " + cmp.Or(s.TimeZone, "UTC")
	}
	return "on demand"
}

func describeJob(p *terminal.Printer, d Description, now time.Time, wide bool) {
	printFacts(p, JobFacts(d.Object.(*v1.Job)))
	lastRuns(p, "Runs", d.Runs, now, wide)
}

// jobs prints a short table. A job's trouble is shown with all other trouble.
func jobs(p *terminal.Printer, list []*v1.Job, now time.Time, wide bool) {
	if len(list) == 0 {
		return
	}
	heading(p, "Jobs")
	t, shown := p.Table("  ", "Name", "Fleet", "Schedule", "Last-run", "Outcome", "Next-in"), min(len(list), limit(wide, 10))
	for _, job := range list[:shown] {
		last, outcome, next := table.JobTimes(job, now)
		t.Row(job.Name, job.Spec.Fleet, Schedule(job), cmp.Or(last, table.None), state(p, cmp.Or(outcome, table.None)), cmp.Or(next, table.None))
	}
	if t.Flush(); shown < len(list) {
		p.Printf("  and %d more (-o wide lists them)\n", len(list)-shown)
	}
}
