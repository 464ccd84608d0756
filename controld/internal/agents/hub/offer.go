package hub

import (
	"regexp"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/version"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// packageName matches skein-agent_1.2.0~rc1-1_amd64.deb and skein-agent-1.2.0~rc1-1.x86_64.rpm.
var packageName = regexp.MustCompile(`^skein-agent[-_]([0-9][^-_]*)(-[0-9]+)?(_a|\.x86|\.aarch)`)

// versionOf takes a package with no version in its name for this server's own.
func versionOf(file string) string {
	if match := packageName.FindStringSubmatch(file); match != nil {
		return strings.ReplaceAll(match[1], "~", "-")
	}
	return version.String()
}

// Offer is the agent that machines can be upgraded to.
func (b *Boot) Offer() plan.Offer { return b.shelf().agent }

// upkeepChanged nudges the agents of a fleet whose reboot policy has changed.
func (h *Hub) upkeepChanged(view state.View, c state.Change) {
	old, _ := c.Old.(v1.Owner)
	updated, _ := c.New.(v1.Owner)
	if updated == nil || v1.UpkeepOf(old).Reboot == v1.UpkeepOf(updated).Reboot {
		return
	}
	for _, m := range state.Machines.InFleet(view, v1.RefOf(updated)) {
		if l := h.find(string(m.UID)); l != nil {
			l.nudge()
		}
	}
}
