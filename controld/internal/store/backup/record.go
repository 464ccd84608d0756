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

// Store writes a revised record. Each further bundle that is lost gets an Event, since its trouble may already stand.
func Store(d *state.Draft, old, b *state.Backup, now time.Time) {
	state.Backups.Put(d, b)
	known, lacks := lacksOf(cmp.Or(old, &state.Backup{}).Status), lacksOf(b.Status)
	if slices.ContainsFunc(lacks, func(bundle string) bool { return !slices.Contains(known, bundle) }) {
		reason.WarnCluster(d, now, reason.BackupIncomplete, "%s", reason.BackupLacks(lacks))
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

func lacksOf(b v1.BackupStatus) []string {
	if b.Last == nil {
		return nil
	}
	return b.Last.Lacks
}
