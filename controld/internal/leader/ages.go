package leader

import (
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// inheritWaits comes before an election or a freeze can hide them.
func (c *Core) inheritWaits() {
	for o := range state.Waiters(c.d) {
		c.world.Inherit(v1.RefOf(o), v1.WaitsOf(o)...)
	}
}
