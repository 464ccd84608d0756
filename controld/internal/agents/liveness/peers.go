package liveness

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/chans"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	// peersPerServer is how many of its agents each server asks.
	peersPerServer = 3
)

var errNoPeer = errors.New("no agent that was asked has answered")

// reach has a few agents of each server try the machines' gossip and readiness ports, and
// returns the uids of those that any of them reached. Without a single agent
// that can be asked, none is reached. It fails if some were asked, and none answered.
func (p *Prober) reach(ctx context.Context, q agentproto.Reach) ([]string, error) {
	var all peerReplies
	for _, reply := range p.askPeers(ctx, p.heartbeat*5/4+time.Second, q) {
		t := reply.Answer // A server that is down has no agents to ask.
		all.Asked, all.Answered, all.Reached = all.Asked+t.Asked, all.Answered+t.Answered, append(all.Reached, t.Reached...)
	}
	if all.Asked > 0 && all.Answered == 0 {
		return nil, errNoPeer
	}
	return all.Reached, nil
}

type peerReplies struct {
	Asked    int      `json:"asked"`
	Answered int      `json:"answered"`
	Reached  []string `json:"reached"`
}

func (p *Prober) reachHere(ctx context.Context, q agentproto.Reach) (t peerReplies, _ error) {
	ctx, cancel := context.WithTimeout(ctx, p.heartbeat+time.Second/2)
	defer cancel()
	view := p.node.Store.View()
	var absent []*v1.Machine
	for uid := range q.Machines {
		if m := state.MachineByUID(view, uid); m != nil {
			absent = append(absent, m)
		}
	}
	for _, answer := range chans.Each(p.choosePeers(view, q, absent), func(uid string) *agentproto.Answer {
		q, peer := q, state.MachineByUID(view, uid)
		q.Ports = map[string][]string{}
		for _, m := range absent {
			q.Ports[string(m.UID)] = readinessPorts(m, peer)
		}
		if answer, err := p.agents.AskHere(ctx, uid, agentproto.Question{Reach: &q}); err == nil && answer.Error == "" {
			return &answer
		}
		return nil
	}) {
		if t.Asked++; answer != nil {
			t.Answered++
			t.Reached = append(t.Reached, slices.DeleteFunc(answer.Reached, func(uid string) bool { return q.Machines[uid] == "" })...)
		}
	}
	return t, nil
}

// choosePeers picks at random among the agents that are in touch, and adds one from each
// absent machine's own fleet and network, since a firewall may admit no other.
func (p *Prober) choosePeers(view state.View, q agentproto.Reach, absent []*v1.Machine) (chosen []string) {
	type circle struct {
		fleet v1.Ref
		network
	}
	uncovered, candidates := map[circle]bool{}, p.agents.InTouch()
	for _, m := range absent {
		if len(readinessPorts(m, m)) > 0 {
			uncovered[circle{state.FleetOf(m), networkOf(m)}] = true
		}
	}
	for _, i := range rand.Perm(len(candidates)) {
		uid := candidates[i]
		m := state.MachineByUID(view, uid)
		if m == nil || q.Machines[uid] != "" {
			continue
		}
		if own := (circle{state.FleetOf(m), networkOf(m)}); uncovered[own] || len(chosen) < peersPerServer {
			delete(uncovered, own)
			chosen = append(chosen, uid)
		}
		if len(chosen) >= peersPerServer && len(uncovered) == 0 {
			break
		}
	}
	return chosen
}

// maxPorts bounds the readiness ports of one machine that are tried.
const maxPorts = 3

// readinessPorts returns the addresses at which a peer can try the ports that a machine's checks use.
// A nil peer is a server. Elsewhere than on the machine's own network, its private addresses are somebody else's.
func readinessPorts(m, peer *v1.Machine) (addresses []string) {
	var ports []int
	for _, c := range m.Spec.Readiness {
		if c.HTTP != nil {
			ports = append(ports, c.HTTP.Port)
		} else if c.TCP != nil {
			ports = append(ports, c.TCP.Port)
		}
	}
	if app := m.Spec.App; app != nil && app.Port != 0 {
		ports = append(ports, app.Port)
	}
	slices.Sort(ports)
	ports = slices.Compact(ports)
	in := &m.Status.Instance
	hosts := []string{in.PublicIPv4}
	if peer != nil && networkOf(peer) == networkOf(m) {
		hosts = append(hosts, in.PrivateIP, in.VPCAddress)
	}
	for _, host := range slices.DeleteFunc(hosts, func(host string) bool { return host == "" }) {
		for _, port := range ports[:min(len(ports), maxPorts)] {
			addresses = append(addresses, net.JoinHostPort(host, strconv.Itoa(port)))
		}
	}
	return addresses
}

// network is equal for machines that can use each other's private addresses.
type network struct {
	region  string
	subnet  int
	private bool
}

func networkOf(m *v1.Machine) network {
	v := lifecycle.Provider(m)
	return network{v.Region, cmp.Or(v.VPC, &v1.VPC{}).SubnetID, m.Status.Instance.PrivateIP != ""}
}
