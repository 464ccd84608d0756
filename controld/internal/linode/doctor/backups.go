package doctor

import (
	"github.com/skein-fleet/skein/controld/internal/linode/preflight"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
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
		at.Fail(reason.BackupFailure(b), mend)
	}
	if b.Overdue {
		at.Fail(reason.NoRecentBackup(b), mend)
	}
	if b.Last != nil && b.Last.Lacks != nil {
		at.Warn("the last backup lacks "+reason.Count(len(b.Last.Lacks), "bundle"), "see `skein cluster status`; "+reason.LacksAdvice)
	}
	if len(r.Findings) == 0 && b.Last != nil {
		at.Pass("the last backup to %s was verified at %s", b.Target, reason.Clock(b.Last.At.Time))
	}
}
