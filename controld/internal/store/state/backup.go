package state

import (
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Backup is how scheduled backups go. It is stored so that every server can say,
// and so that a new leader keeps the schedule.
type Backup struct {
	Status v1.BackupStatus `json:"status"`
	// TriedAt is when the latest try that has ended began.
	TriedAt time.Time `json:"triedAt,omitzero"`
	// RotationID is that of the last rotation that had ended by then.
	RotationID string `json:"rotationID,omitempty"`
	// LostSince gives, for each bundle that the last backup lacks, the name of the first backup that lacked it.
	LostSince map[string]string `json:"lostSince,omitempty" level:"3"`
}

// GetName implements Record.
func (*Backup) GetName() string { return singleton }

// Backups has one record while any server has a schedule.
var Backups = table[Backup]("backup").since(2)

// BackupOf returns nil if no backups are scheduled.
func BackupOf(r Reader) *Backup { return Backups.Get(r, singleton) }

// overdueSlack allows for an election, and for the time that a backup takes.
const overdueSlack = 10 * time.Second

// At returns the status at a time. It needs no leader to turn overdue.
func (b *Backup) At(now time.Time) v1.BackupStatus {
	status, from := b.Status, b.Status.Since.Time
	if status.Last != nil && status.Last.At.After(from) {
		from = status.Last.At.Time
	}
	status.Overdue = now.Sub(from) > 2*status.Every.Std()+overdueSlack
	return status
}
