package balancer

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// minPoll is the shortest time between two looks at a node that is to change by itself.
const minPoll = 250 * time.Millisecond

// node is one of a machine's records, beside what Linode has for it.
type node struct {
	*v1.NodeStatus
	p     *plan.Step
	label string
	port  *plan.Port
	// live can hold two after a create whose answer was lost.
	live []cloud.Node
	// stale have its label and another instance's address.
	stale []cloud.Node
	// listed is true if the listing began after the last write.
	listed bool
}

func look(p *plan.Step, record *v1.NodeStatus) node {
	n := node{NodeStatus: record, p: p, label: names.NodeLabel(p.M.Status.Instance.Label), port: p.Ports[lifecycle.PortOf(record.NodeBalancer)]}
	if n.port == nil || n.port.Nodes == nil {
		return n
	}
	n.listed = n.port.Writes[n.label].Before(n.port.ListedAt)
	for _, live := range n.port.Nodes[n.label] {
		switch {
		case live.Port != n.Port:
		case n.Mode == "" && elsewhere(p.M, live.Host):
			n.stale = append(n.stale, live)
		default:
			n.live = append(n.live, live)
		}
	}
	return n
}

// elsewhere reports whether an address is known not to be the machine's. After a
// restore, a label can pass to a second instance, and the first one's node remain.
func elsewhere(m *v1.Machine, host string) bool {
	in := &m.Status.Instance
	at, err := netip.ParseAddr(host)
	if err != nil || at.Is4() && lifecycle.Provider(m).VPC != nil && in.VPCAddress == "" {
		return false
	}
	differs := false
	for _, text := range []string{in.PrivateIP, in.VPCAddress, in.IPv6} {
		if own, err := netip.ParseAddr(text); own == at {
			return false
		} else if err == nil && own.Is4() == at.Is4() {
			differs = true
		}
	}
	return differs
}

// known brings the record up to date, and reports whether it may be acted on.
func (n node) known() bool {
	if !n.listed {
		n.awaitListing()
		return false
	}
	if len(n.stale) > 0 {
		n.write(cloud.OpRemoveNode, n.stale[0])
		return false
	}
	switch {
	case len(n.live) == 0 && n.port.UDP && n.Mode != "": // Its removal is all the drain that it has.
		n.setMode(cloud.ModeDrain)
	case len(n.live) == 0:
		n.setMode("")
	case n.port.Sends(n.live[0]):
		n.setMode(cloud.ModeAccept)
	case n.live[0].Mode == cloud.ModeDrain || n.live[0].Mode == cloud.ModeReject:
		n.setMode(cloud.ModeDrain)
	default:
		n.setMode("")
	}
	if len(n.live) > 1 {
		n.write(cloud.OpRemoveNode, n.live[1])
	}
	return !n.p.Seen.Busy
}

func (n node) setMode(mode string) {
	if mode == "" {
		n.Mode, n.Since = "", nil
	} else if mode != n.Mode {
		n.Mode, n.Since = mode, plan.Stamp(n.p.Now)
	}
}

func (n node) awaitListing() {
	n.p.Awaits = append(n.p.Awaits, plan.PortSubject(lifecycle.PortOf(n.NodeBalancer)))
	if n.port != nil && n.port.Err != nil {
		n.p.CallFailed(fmt.Sprintf("listing the nodes of NodeBalancer %d", n.ID), n.port.Err)
	}
}

// poll looks again, the more rarely the longer the wait has lasted.
func (n node) poll(since time.Time) {
	pause := min(max(n.port.ListedAt.Sub(since)/4, minPoll), n.p.Inventory)
	if n.p.Due(n.port.ListedAt.Add(pause)) {
		n.awaitListing()
	}
}

// write asks for a change. If Linode has accepted the same one and the listing
// does not show it, the listing first gets some time to catch up.
func (n node) write(op cloud.Op, live cloud.Node) {
	call, last := cloud.Call{Op: op, Balancer: lifecycle.PortOf(n.NodeBalancer), Node: live}, n.port.Writes[n.label]
	if at := last.RepeatAt(call, 2*time.Second); n.port.ListedAt.Before(at) {
		n.poll(last.At)
		if n.p.Due(at) {
			n.awaitListing()
		}
		return
	}
	if instance := &n.p.M.Status.Instance; op == cloud.OpAddNode {
		call.Backend = cloud.Backend{Region: lifecycle.Provider(n.p.M).Region, PrivateIP: instance.PrivateIP, IPv6: instance.IPv6}
		if vpc := lifecycle.Provider(n.p.M).VPC; vpc != nil {
			call.Backend.SubnetID = vpc.SubnetID
		}
	}
	n.p.Ask(plan.Request{Call: call, Answered: written})
}

func (n node) switchTo(mode string) {
	live := n.live[0]
	live.Mode = mode
	n.write(cloud.OpSetNodeMode, live)
}

func (n node) join() {
	known := n.known()
	if n.Mode == cloud.ModeAccept {
		return
	}
	open := n.listed && len(n.live) > 0 && (n.port.UDP || n.live[0].Mode == cloud.ModeAccept)
	if open {
		n.explainHealth()
		n.poll(plan.Latest(n.port.Writes[n.label].At, n.p.M.Status.ReadySince.Time))
		return
	}
	n.p.AwaitLinode(reason.JoiningBalancer, fmt.Sprintf("NodeBalancer %d does not send it traffic yet", n.ID), "Linode has its node in accept mode, and UP")
	switch {
	case !known:
	case len(n.live) > 0:
		n.switchTo(cloud.ModeAccept)
	default:
		n.add()
	}
}

func (n node) add() {
	add := cloud.Node{Label: n.label, Port: n.Port}
	if !n.port.UDP {
		add.Mode = cloud.ModeAccept
	}
	n.write(cloud.OpAddNode, add)
}

func (n node) explainHealth() {
	check := "check: " + n.port.Check
	if n.port.CheckPath != "" && (n.port.Check == cloud.CheckHTTP || n.port.Check == cloud.CheckHTTPBody) {
		check += " " + n.port.CheckPath
	}
	message := fmt.Sprintf("its node of NodeBalancer %d is %s, so it gets no traffic (config %d, %s, on port %d)", n.ID, n.live[0].Status, n.ConfigID, check, n.Port)
	if n.live[0].Status == cloud.NodeDown {
		n.p.Trouble(reason.JoiningBalancer, message, "the NodeBalancer's check passes; see that the service listens on the node's address, and that no firewall blocks it")
	} else {
		n.p.AwaitLinode(reason.JoiningBalancer, message, "the NodeBalancer's check passes")
	}
}

// mayGetTraffic is false only for a node that is known to be absent or draining.
func (n node) mayGetTraffic() bool {
	n.known()
	return n.Mode != cloud.ModeDrain && (!n.listed || len(n.live) > 0)
}

// quieten reports whether the node has had no new traffic for its drainDelay.
func (n node) quieten() bool {
	known := n.known()
	switch {
	case n.Mode == cloud.ModeDrain && n.listed:
		end := n.Since.Add(n.DrainDelay.Std())
		if n.p.Due(end) {
			return true
		}
		n.p.Wait(reason.BalancerDrain, fmt.Sprintf("its node of NodeBalancer %d gets no new traffic", n.ID), "drainDelay ends at "+reason.Clock(end))
		return false
	case !known:
	case len(n.live) == 0:
		return true
	case n.port.UDP:
		n.write(cloud.OpRemoveNode, n.live[0])
	default:
		n.switchTo(cloud.ModeDrain)
	}
	n.p.AwaitLinode(reason.BalancerDrain, fmt.Sprintf("NodeBalancer %d may still send it traffic", n.ID), "Linode has its node in drain mode, or has removed it")
	return false
}

// remove reports whether the node is known not to exist.
func (n node) remove() bool {
	if known := n.known(); known && len(n.live) == 0 {
		return true
	} else if known {
		n.write(cloud.OpRemoveNode, n.live[0])
	}
	n.p.AwaitLinode(reason.LeavingBalancer, fmt.Sprintf("it is still a node of NodeBalancer %d", n.ID), "Linode has removed the node")
	return false
}

// mayYetAppear is true until a listing is late enough to show an earlier leader's last call.
func (n node) mayYetAppear() bool {
	at := n.p.TermStart.Add(n.p.Silence())
	if !n.port.ListedAt.Before(at) {
		return false
	}
	if n.p.Due(at) {
		n.awaitListing()
	}
	n.p.Wait(reason.LeavingBalancer, fmt.Sprintf("Skein is checking that an earlier leader was not adding it to NodeBalancer %d", n.ID), "a listing after "+reason.Clock(at)+" shows no node")
	return true
}

var doing = map[cloud.Op]string{
	cloud.OpAddNode:     "adding the NodeBalancer node",
	cloud.OpSetNodeMode: "changing the NodeBalancer node's mode",
	cloud.OpRemoveNode:  "removing the NodeBalancer node",
}

func written(_ *state.Draft, w *plan.World, a plan.Answer) plan.Next {
	if port := w.Ports[a.Call.Balancer]; port != nil {
		writes := port.Writes[a.Call.Node.Label]
		writes.Record(a, w.Now)
		port.Writes[a.Call.Node.Label] = writes
	}
	if a.Call.Op == cloud.OpRemoveNode && a.Is(cloud.NotFound) {
		a.Err = nil
	}
	w.Settle(a, doing[a.Call.Op])
	return plan.Next{}
}
