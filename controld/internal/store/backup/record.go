package backup

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// retryAfter is the longest wait after a failure.
const retryAfter = time.Minute

// Revise returns the record, which may be nil, with a leader's settings and an edit.
func Revise(old *state.Backup, settings v1.BackupStatus, now time.Time, edit func(*state.Backup)) *state.Backup {
	b := new(*cmp.Or(old, &state.Backup{Status: v1.BackupStatus{Since: metav1.NewTime(now)}}))
	if s := &b.Status; s.Every != settings.Every || s.Target != settings.Target {
		s.Every, s.Target, b.TriedAt = settings.Every, settings.Target, time.Time{}
		if s.Failure == "" && !s.Overdue { // A shorter interval does not make the past late.
			s.Since = metav1.NewTime(now)
		}
	}
	edit(b)
	b.Status = b.At(now)
	return b
}

// Store writes a revised record, with an Event for each trouble that has begun or ended.
func Store(d *state.Draft, old, b *state.Backup, now time.Time) {
	state.Backups.Put(d, b)
	for _, e := range news(cmp.Or(old, &state.Backup{}).Status, b.Status) {
		e.InvolvedObject = state.ClusterOf(d).Ref()
		d.Emit(now, e)
	}
}

// DueAt is when to try next. No earlier backup is of full use after a rotation, so one follows it at once.
func DueAt(b *state.Backup, rotation *state.Rotation, now time.Time) time.Time {
	wait := b.Status.Every.Std()
	switch {
	case b.TriedAt.After(now.Add(wait)): // An earlier leader's clock was ahead.
		return now
	case b.Status.Failure != "" && !lastTrySaved(b):
		wait = min(wait, retryAfter)
	case rotation != nil && rotation.Status.FinishedAt != nil && b.RotationID != rotation.Status.ID:
		return now
	}
	return b.TriedAt.Add(wait)
}

// lastTrySaved is true even if the pruning failed. That is no reason to try
// sooner, since each try would add one more file that cannot be deleted.
func lastTrySaved(b *state.Backup) bool {
	return b.Status.Last != nil && b.Status.Last.At.Unix() == b.TriedAt.Unix()
}

// news returns the Events for a change of status: one as each trouble begins, and one as it ends.
func news(was, is v1.BackupStatus) (events []v1.Event) {
	add := func(kind string, why reason.Reason, message string) {
		events = append(events, v1.Event{Type: kind, Reason: string(why), Message: message})
	}
	if is.Failure != "" && was.Failure == "" {
		add(v1.EventWarning, reason.BackupFailed, reason.BackupFailure(is))
	} else if is.Failure == "" && was.Failure != "" {
		add(v1.EventNormal, reason.BackupsResumed, "backups to "+is.Target+" work again")
	}
	if lacks := lacksOf(is); slices.ContainsFunc(lacks, func(bundle string) bool { return !slices.Contains(lacksOf(was), bundle) }) {
		add(v1.EventWarning, reason.BackupIncomplete, reason.BackupLacks(lacks))
	}
	if is.Overdue && !was.Overdue {
		add(v1.EventWarning, reason.BackupOverdue, reason.NoRecentBackup(is))
	} else if !is.Overdue && was.Overdue {
		add(v1.EventNormal, reason.BackupCaughtUp, "backups to "+is.Target+" are on time again")
	}
	return events
}

func lacksOf(b v1.BackupStatus) []string {
	if b.Last == nil {
		return nil
	}
	return b.Last.Lacks
}
