package backup

import (
	"time"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// KeyFor returns the key that seals a backup. Until a rotation retires the old
// key, it is that one, since the operator has a copy of no other.
func KeyFor(r state.Reader, ring *state.ClusterKey) *state.ClusterKey {
	keys := ring.Ring()
	if rotation := state.Rotating(r); rotation != nil && rotation.Status.Of == v1.RotatedKey && rotation.Status.Phase != v1.RotationRetire {
		for _, key := range keys {
			if key.ID() == rotation.Status.From {
				return key
			}
		}
	}
	return keys[0]
}

// KeptBefore returns the time before which backups must be kept, because the
// operator may lack the key of the later ones. It is zero if none must.
func KeptBefore(r state.Reader, now time.Time) time.Time {
	rotation := state.LastRotation(r)
	if rotation == nil {
		return time.Time{}
	}
	switch s := rotation.Status; {
	case s.KeyUncopiedSince != nil:
		return s.KeyUncopiedSince.Time
	case s.Of != v1.RotatedKey:
	case s.Phase == v1.RotationRetire:
		return now
	case s.FinishedAt != nil && state.LevelOf(r) < level.Third: // It cannot store what the operator was told.
		return s.FinishedAt.Time
	}
	return time.Time{}
}
