package admit

import (
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestASizeAboveLinodesLimitMayStayAndNotBeAskedFor(t *testing.T) {
	stored := &v1.Slots{Volumes: []v1.Volume{{Name: "data", SizeGB: 12000}}}
	for size, refusals := range map[int]int{12000: 0, 12001: 1} {
		c := slotChange{was: stored}
		if c.checkVolume(slotsPath, v1.Volume{Name: "data", SizeGB: size}); len(c.errs) != refusals {
			t.Errorf("%d GB: %v", size, c.errs)
		}
	}
}
