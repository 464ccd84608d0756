package orders

import (
	"strconv"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// UpgradeID names one try at upgrading a machine's agent.
func UpgradeID(t *v1.UpkeepTurn) string { return strconv.FormatInt(t.Since.UnixMicro(), 36) }

func upgrade(m *v1.Machine) *agentproto.Upgrading {
	t := m.Status.Upkeep.Turn
	if !lifecycle.InUpkeep(m) || t.Chore != v1.ChoreUpgrade {
		return nil
	}
	return &agentproto.Upgrading{ID: UpgradeID(t), Version: t.Version, SHA256: t.SHA256}
}
