package revision

import (
	"strings"
	"testing"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestMachinesKeepWhatAnUndoNeeds(t *testing.T) {
	// A capital has completed.
	for history, want := range map[string]string{"a": "a", "A B C": "C B", "A B C d": "d C B", "A b C d e": "e C A"} {
		h := &state.History{}
		for name := range strings.FieldsSeq(history) {
			rev := state.Revision{Completed: name == strings.ToUpper(name)}
			rev.Template.Spec.App = &v1.App{Digest: name}
			h.Revisions = append(h.Revisions, rev)
		}
		var kept []string
		for _, app := range Apps(h) {
			kept = append(kept, app.Digest)
		}
		if got := strings.Join(kept, " "); got != want {
			t.Errorf("after %s they keep %s, want %s", history, got, want)
		}
	}
}
