package kinds

import (
	"fmt"
	"testing"

	"github.com/skein-fleet/skein/internal/validation"
)

func TestACronLineThatIsAlreadyStoredIsExcused(t *testing.T) {
	const fleet = `{"apiVersion": "skein.dev/v1", "kind": "MachineSet", "metadata": {"name": "web"}, "spec": {"upkeep": {"windows": [{"cron": %q, "for": "1h"}]},
		"template": {"spec": {"providerSpec": {"value": {"region": "us-ord", "type": "g6-nanode-1", "image": "linode/debian12"}}}}}}`
	stored, _, _ := Read(fmt.Appendf(nil, fleet, "0 2 ? * 1"))
	for line, want := range map[string]int{"0 2 ? * 1": 0, "0 3 ? * 1": 1} {
		o, _, errs := Read(fmt.Appendf(nil, fleet, line))
		if len(errs) != 1 || len(validation.ExcuseStored(errs, o, stored)) != want {
			t.Errorf("%s: want %d errors of %v", line, want, errs)
		}
	}
}
