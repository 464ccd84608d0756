package upgrade

import (
	"testing"

	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/sandbox/rig"
)

func TestTheFirstReleasesAgentsAndDataGoThroughBothRotations(t *testing.T) {
	c := start(t, 1)
	s := c.Servers()[0]
	c.Apply(c.web(2), "--wait")
	before := c.revisions()
	c.install(c.this, s)
	c.use(c.this, rig.CLI)
	c.awaitLevel(level.Newest)

	c.MustSkein("cluster", "rotate-ca", "--hold", "--wait")
	c.grow(3)
	c.MustSkein("cluster", "rotate-ca", "--finish", "--wait")
	c.MustSkein("cluster", "rotate-key")
	c.MustSkein("user", "refresh")
	c.install(c.this, s)
	c.use(c.first, rig.CLI)
	c.grow(4)
	c.stillHas(before)
	c.MustSkein("converge", "deployment/web", "--wait")
	c.Must(c.LedgerIs(4, 0)())
}
