package table

import (
	"cmp"
	"time"

	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// JobTimes gives the age and the outcome of a job's latest run, and the time until its next. Each may be empty.
func JobTimes(job *v1.Job, now time.Time) (last, outcome, next string) {
	status := &job.Status
	if round := cmp.Or(status.Current, status.Last); round != nil {
		last, outcome = Age(round.Due.Time, now), cmp.Or(string(round.Outcome), "Waiting")
	}
	// An earlier success must not hide that.
	if status.Missed != nil && status.Current == nil && (status.Last == nil || status.Last.Outcome == host.RunSucceeded) {
		outcome = "Missed"
	}
	if status.Next != nil {
		next = Age(now, status.Next.Time)
	}
	return last, outcome, next
}
