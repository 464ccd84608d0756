package machine

import (
	"testing"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestACleanDriftCheckSaysWhatItCouldNotJudge(t *testing.T) {
	for message, want := range map[string]string{"": "a play was skipped", "cannot tell: Task[migrate]": "cannot tell: Task[migrate]"} {
		p := &plan.Step{World: &plan.World{}, M: &v1.Machine{}}
		observeDrift(p, &host.Result{Outcome: host.OutcomeClean, Message: message}, "a play was skipped")
		if got := lifecycle.Condition(p.M.Status.Conditions, v1.ConditionConfigInSync).Message; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
