package upgrade

import (
	"errors"
	"testing"

	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/sandbox/rig"
)

func TestThePreviousReleasesAgentsAndDataGoThroughBothRotations(t *testing.T) {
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
	c.use(c.previous, rig.CLI)
	c.grow(4)
	c.stillHas(before)
	c.MustSkein("converge", "deployment/web", "--wait")
	c.Must(c.LedgerIs(4, 0)())
}

func TestAServerThatJoinedOrRotatedBeforeTheLevelRoseCanGoBack(t *testing.T) {
	c := start(t, 2)
	one := c.Servers()[0]
	c.Apply(c.web(1), "--wait")
	c.install(c.this, one)
	c.use(c.this, rig.CLI)
	joined, err := c.AddServer(c.Context())
	c.Must(errors.Join(err, c.WaitHealthy(c.Context())))
	c.install(c.previous, joined)
	c.install(c.this, joined)

	c.lead(one)
	c.MustSkein("cluster", "rotate-ca", "--wait")
	c.MustSkein("cluster", "rotate-key")
	c.MustSkein("user", "refresh")
	c.awaitLevel(level.Newest - 1)
	c.install(c.previous, one)
	c.install(c.previous, joined)
	c.lead(joined)
	c.grow(2)
}
