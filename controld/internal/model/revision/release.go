package revision

import (
	"slices"
	"strconv"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// pendingRelease says whether a revision that is about to be entered needs the owner's release command.
// One that has had it, or was made without it, never does.
func pendingRelease(r state.Reader, owner v1.Owner, h *state.History, hash string) *state.PendingRelease {
	if earlier := WithHash(h, hash); v1.ReleaseOf(owner) == nil || earlier != nil && earlier.Release == nil {
		return nil
	}
	return &state.PendingRelease{Epoch: state.ClusterOf(r).Epoch}
}

// ReleaseID is the id of the runs of a revision's release command.
func ReleaseID(rev *state.Revision) string { return strconv.FormatInt(rev.Number, 10) }

// LastRelease returns the latest try of the current revision's release command, or nil.
func LastRelease(runs []*state.Run, h *state.History) *state.Run {
	if len(runs) > 0 && runs[len(runs)-1].ID == ReleaseID(h.Current()) {
		return runs[len(runs)-1]
	}
	return nil
}

// RetryRelease is an operator's word that a release command which has not succeeded may start again.
// It reports whether there was one.
func RetryRelease(r state.Reader, fleet v1.Ref, h *state.History) bool {
	if len(h.Revisions) == 0 || h.Current().Release == nil {
		return false
	}
	last := LastRelease(state.RunsOf(r, fleet), h)
	if last == nil || last.Outcome != host.RunFailed && last.Outcome != host.RunUnknown {
		return false
	}
	h.Revisions = slices.Clone(h.Revisions)
	h.Current().Release = &state.PendingRelease{Epoch: state.ClusterOf(r).Epoch, Forgiven: last.Attempt}
	return true
}

// Released returns a history in which the revision with a hash needs no release command.
func Released(h *state.History, hash string) *state.History {
	h = new(*h)
	h.Revisions = slices.Clone(h.Revisions)
	if rev := WithHash(h, hash); rev != nil {
		rev.Release = nil
	}
	return h
}

// AwaitedRelease returns the attempt of the current revision's release command that is running or is to come, or zero.
func AwaitedRelease(r state.Reader, fleet v1.Ref, h *state.History) int32 {
	pending := h.Current().Release
	if pending == nil {
		return 0
	}
	switch last := LastRelease(state.RunsOf(r, fleet), h); {
	case last == nil:
		return 1
	case last.Outcome == host.RunRunning:
		return last.Attempt
	case last.Attempt <= pending.Forgiven:
		return last.Attempt + 1
	}
	return 0
}
