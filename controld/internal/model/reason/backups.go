package reason

import (
	"fmt"
	"strings"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// BackupFailure says why the latest backup failed.
func BackupFailure(b v1.BackupStatus) string {
	return fmt.Sprintf("the backup to %s failed: %s", b.Target, b.Failure)
}

// NoRecentBackup says how long there has been none.
func NoRecentBackup(b v1.BackupStatus) string {
	if b.Last == nil {
		return fmt.Sprintf("a backup is overdue: one is due every %s, and there has been none since the schedule began at %s", b.Every, Clock(b.Since.Time))
	}
	return fmt.Sprintf("a backup is overdue: one is due every %s, and the last was at %s", b.Every, Clock(b.Last.At.Time))
}

// Backups adds whatever is wrong with scheduled backups.
func (ws *Waits) Backups(b v1.BackupStatus) {
	if b.Failure != "" {
		ws.Trouble(BackupFailed, BackupFailure(b), "a backup succeeds; Skein keeps trying")
	}
	if b.Overdue {
		ws.Trouble(BackupOverdue, NoRecentBackup(b), "a backup succeeds")
	}
	if b.Last != nil && len(b.Last.Lacks) > 0 {
		ws.Trouble(BackupIncomplete, BackupLacks(b.Last.Lacks), "a backup has every bundle")
	}
}

// Rotation says how far one that is under way has come.
func Rotation(r v1.RotationStatus) string {
	progress := fmt.Sprintf("the %s is being rotated, by %s since %s, and is in phase %s", r.Of, r.By, Clock(r.StartedAt.Time), r.Phase)
	if r.Waiting != "" {
		progress += ": it waits for " + r.Waiting
	}
	return progress
}

// LacksAdvice says how to get back a bundle that backups leave out.
const LacksAdvice = "start any server that is down, or upload that code again with `skein apply` or `skein dry-run --path`"

// BackupLacks says which bundles a backup leaves out, and how to get them back.
func BackupLacks(bundles []string) string {
	const most = 2 // A warning is cut at 500 bytes.
	list := strings.Join(bundles[:min(most, len(bundles))], ", and ")
	if len(bundles) > most {
		list += fmt.Sprintf(", and %d more", len(bundles)-most)
	}
	return "the backup lacks " + list + "; " + LacksAdvice
}

// KeyUncopied asks for a copy of a new cluster key.
func KeyUncopied(since time.Time) string {
	return "backups since " + Clock(since) + " need a new cluster key, so the earlier ones are kept; copy cluster.key from a server's data folder to a safe place, and then run `skein cluster rotate-key --copied`"
}
