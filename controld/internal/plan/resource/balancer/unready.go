package balancer

import (
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// sideline keeps traffic from a machine whose checks or application fail, as long as the port has another
// node to send it to. If it has none, the checks may be what is wrong, and all go back in.
// A silent machine stays as it is: the NodeBalancer may see what the servers cannot.
func (n node) sideline() {
	why := lifecycle.Condition(n.p.M.Status.Conditions, v1.ConditionReady).Reason
	failing := reason.CheckFailing.Is(why) || reason.OfApp(why)
	if !failing && n.Mode != cloud.ModeDrain || !n.known() {
		return
	}
	exists, spare := len(n.live) > 0, n.othersServe()
	switch {
	case n.port.UDP && exists && failing && spare:
		n.write(cloud.OpRemoveNode, n.live[0])
	case n.port.UDP && !exists && failing && !spare && n.Mode == cloud.ModeDrain:
		n.add()
	case n.port.UDP || !exists:
	case n.live[0].Mode == cloud.ModeAccept && failing && spare:
		n.switchTo(cloud.ModeReject)
	case n.live[0].Mode == cloud.ModeReject && !spare:
		n.switchTo(cloud.ModeAccept)
	}
}

// othersServe reports whether the port sends traffic to a Ready machine, or to a node that is not Skein's.
func (n node) othersServe() bool {
	if n.p.Serving[lifecycle.PortOf(n.NodeBalancer)] > 0 {
		return true
	}
	for label, nodes := range n.port.Nodes {
		if !names.IsNodeLabel(label) && n.port.Sends(nodes[0]) {
			return true
		}
	}
	return false
}
