package doctor

import (
	"github.com/skein-fleet/skein/controld/internal/explain"
	"github.com/skein-fleet/skein/controld/internal/preflight"
	"github.com/skein-fleet/skein/controld/internal/state"
)

// backups says nothing of a cluster without a schedule, which may have a cron job.
func backups(r *preflight.Report, e Evidence) {
	record := state.BackupOf(e.State)
	if record == nil {
		return
	}
	const mend = "check backups in each controld.yaml, and the folder or the bucket; Skein keeps trying"
	at, b := r.On("backups", ""), record.At(e.Now)
	if b.Failure != "" {
		at.Fail(explain.BackupFailure(b), mend)
	}
	if b.Overdue {
		at.Fail(explain.BackupOverdue(b), mend)
	}
	if b.Last != nil && b.Last.Lacks != nil {
		at.Warn("the last backup lacks "+explain.Count(len(b.Last.Lacks.List()), "bundle"), "see `skein cluster status`; "+explain.LacksAdvice)
	}
	if len(r.Findings) == 0 && b.Last != nil {
		at.Pass("the last backup to %s was verified at %s", b.Target, explain.Clock(b.Last.At.Time))
	}
}
