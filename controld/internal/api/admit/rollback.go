package admit

import (
	"fmt"

	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/validation"
)

// warnOfFailures names each revision that the request asks for, and whose rollout has stopped before.
func (a *application) warnOfFailures(before state.Reader) {
	for _, owner := range a.Owners {
		was, is := state.HistoryOf(before, owner.Ref), state.HistoryOf(a.d, owner.Ref)
		if was == nil || is == nil {
			continue
		}
		if rev := revision.WithHash(was, is.Current().Hash); rev != nil && rev.Failed != "" && (a.mode == Declare || rev != was.Current()) {
			a.warn(fmt.Sprintf("%s: this revision has failed before, as revision %d: %s", owner.Ref, rev.Number, rev.Failed))
		}
	}
}

// endRollbacks clears RolledBack from each fleet whose manifests now ask for what it was rolled back to.
func (a *application) endRollbacks(before state.Reader) {
	for j, entry := range a.Owners {
		h := state.HistoryOf(a.d, entry.Ref)
		if h == nil || h.RolledBack == "" || revision.Pinned(h) {
			continue
		}
		if a.declares(a.item(entry.Kind, entry.Name)) || revision.Pinned(state.HistoryOf(before, entry.Ref)) {
			h = new(*h)
			h.RolledBack = ""
			owner := state.CopyOwner(state.OwnerOf(a.d, entry.Ref))
			if revision.Save(a.d, owner, h, "", a.Now) == nil {
				a.touch(a.Sources[j], owner)
				a.changes(a.Sources[j], true) // So that a pipeline which applies only changes applies this.
			}
		}
	}
}

// declares reports whether item i is a whole manifest. One from kubectl comes as an edit that has a new copy of it.
func (a *application) declares(i int) bool {
	if i < 0 {
		return false
	}
	manifest := state.OwnerOf(a.d, a.Items[i].Ref).GetAnnotations()[validation.LastApplied]
	return a.mode == Declare || manifest != a.Before[i].GetAnnotations()[validation.LastApplied]
}
