package explain

import (
	"fmt"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// BackupFailure says why the latest backup failed.
func BackupFailure(b v1.BackupStatus) string {
	return fmt.Sprintf("the backup to %s failed: %s", b.Target, b.Failure)
}

// BackupOverdue says how long there has been none.
func BackupOverdue(b v1.BackupStatus) string {
	if b.Last == nil {
		return fmt.Sprintf("a backup is overdue: one is due every %s, and there has been none since the schedule began at %s", b.Every, Clock(b.Since.Time))
	}
	return fmt.Sprintf("a backup is overdue: one is due every %s, and the last was at %s", b.Every, Clock(b.Last.At.Time))
}

// Rotation says how far one that is under way has come.
func Rotation(r v1.RotationStatus) string {
	progress := fmt.Sprintf("the %s is being rotated, by %s since %s, and is in phase %s", r.Of, r.By, Clock(r.StartedAt.Time), r.Phase)
	if r.Waiting != "" {
		progress += ": it waits for " + r.Waiting
	}
	return progress
}
