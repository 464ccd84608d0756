package leader

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// inheritWaits comes before an election or a freeze can hide them.
func (c *Core) inheritWaits() {
	for o := range state.Waiters(c.d) {
		c.world.Inherit(v1.RefOf(o), v1.WaitsOf(o)...)
	}
	for e := range state.Episodes.All(c.d) { // The last leader may itself have lost sight of them.
		c.world.Inherit(e.Object, v1.Wait{Reason: e.Reason, Since: metav1.NewTime(e.Since)})
	}
}
