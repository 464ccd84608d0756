package metrics

import (
	"time"

	"github.com/skein-fleet/skein/controld/internal/store/state"
)

func (g gauges) backups(view state.View) {
	record := state.BackupOf(view)
	if record == nil {
		return
	}
	b := record.At(time.Now())
	g.add("backup_failing", "1 if the latest scheduled backup failed.", one(b.Failure != ""))
	g.add("backup_overdue", "1 once two intervals have passed without a backup.", one(b.Overdue))
	if b.Last != nil {
		g.add("backup_last_success_timestamp_seconds", "When the last verified backup began.", float64(b.Last.At.Unix()))
		g.add("backup_size_bytes", "The size of the last verified backup.", float64(b.Last.Size))
	}
}

func (g gauges) rotation(view state.View) {
	if r := state.Rotating(view); r != nil {
		g.add("rotation_age_seconds", "How long a rotation has been under way.", time.Since(r.Status.StartedAt.Time).Seconds(), "of", string(r.Status.Of), "phase", string(r.Status.Phase))
	}
}
