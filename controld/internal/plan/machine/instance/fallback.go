package instance

import (
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
)

// soldOutFor is how long a set's creates pass over a type that Linode refused.
const soldOutFor = time.Minute

// chooseType returns the first of a set's types that is not known to be sold out.
func chooseType(w *plan.World, set string, types []string) string {
	if known := w.SoldOut[set]; w.Now.Sub(known.At) < soldOutFor {
		if i := slices.IndexFunc(types, func(t string) bool { return !slices.Contains(known.Types, t) }); i >= 0 {
			return types[i]
		}
	}
	return types[0]
}

// fallBack notes that a create's type is sold out, and reports whether another
// is left to try at once. After the last, the set backs off and starts over.
func fallBack(w *plan.World, a plan.Answer, types []string) bool {
	if !a.Is(cloud.NoCapacity) {
		return false
	}
	refused := slices.Index(types, a.Call.Create.Type) + 1
	if refused == len(types) {
		delete(w.SoldOut, a.Queue)
		return false
	}
	if known := w.SoldOut[a.Queue]; len(known.Types) < refused || w.Now.Sub(known.At) >= soldOutFor { // Answers come in any order.
		w.SoldOut[a.Queue] = plan.SoldOut{Types: types[:refused], At: w.Now}
	}
	return true
}
