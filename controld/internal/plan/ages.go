package plan

import (
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// bequest holds an object's waits that the leader has lost sight of. Many rest on what
// it has observed, so they vanish for a moment after an election, and throughout a freeze.
type bequest struct {
	waits []v1.Wait
	// until is zero before the object's first pass outside a freeze.
	until time.Time
}

func (b bequest) lapsed(now time.Time) bool { return !b.until.IsZero() && now.After(b.until) }

// Relearning is how long a leader needs to meet again what the last one knew.
func (s Settings) Relearning() time.Duration { return 2 * s.Silence() }

// Inherit keeps the age of an object's waits, should they vanish and soon return.
func (w *World) Inherit(o v1.Ref, waits ...v1.Wait) {
	if b := w.inherited[o]; !b.lapsed(w.Now) {
		waits = slices.Concat(b.waits, waits)
	}
	w.inherited[o] = bequest{waits: slices.Clone(waits)}
}

// Date gives each of an object's waits the time that it began.
func (w *World) Date(o v1.Object, waits reason.Waits, before []v1.Wait, frozen bool) []v1.Wait {
	ref := v1.RefOf(o)
	b, inherits := w.inherited[ref]
	if !inherits {
		return waits.Dated(before, w.Now)
	}
	delete(w.inherited, ref)
	if b.until.IsZero() && !frozen {
		b.until = w.Now.Add(w.Relearning())
	}
	if b.lapsed(w.Now) {
		return waits.Dated(before, w.Now)
	}
	// An object of the same name may have had them.
	b.waits = slices.DeleteFunc(b.waits, func(old v1.Wait) bool { return old.Since.Unix() < o.GetCreationTimestamp().Unix() })
	dated := waits.Dated(slices.Concat(before, b.waits), w.Now)
	b.waits = slices.DeleteFunc(b.waits, func(old v1.Wait) bool {
		return slices.ContainsFunc(dated, func(met v1.Wait) bool { return met.Reason == old.Reason && met.Of == old.Of })
	})
	if len(b.waits) > 0 {
		w.inherited[ref] = b
	}
	return dated
}
