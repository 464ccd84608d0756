package hub

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/chans"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	// witnessesPerServer is how many of its agents each server asks.
	witnessesPerServer = 3
)

var errNoWitness = errors.New("no agent that was asked has answered")

// Reach has a few agents of each server try the machines' gossip and readiness ports, and
// returns the uids of those that any of them reached. Without a single agent
// that can be asked, none is reached. It fails if some were asked, and none answered.
func (h *Hub) Reach(ctx context.Context, q agentproto.Reach) ([]string, error) {
	var all testimony
	for _, reply := range h.askPeers(ctx, h.config.Timing.Heartbeat.Std()*5/4+time.Second, q) {
		t := reply.Answer // A server that is down has no agents to ask.
		all.Asked, all.Answered, all.Reached = all.Asked+t.Asked, all.Answered+t.Answered, append(all.Reached, t.Reached...)
	}
	if all.Asked > 0 && all.Answered == 0 {
		return nil, errNoWitness
	}
	return all.Reached, nil
}

type testimony struct {
	Asked    int      `json:"asked"`
	Answered int      `json:"answered"`
	Reached  []string `json:"reached"`
}

func (h *Hub) reachHere(ctx context.Context, q agentproto.Reach) (t testimony, _ error) {
	ctx, cancel := context.WithTimeout(ctx, h.config.Timing.Heartbeat.Std()+time.Second/2)
	defer cancel()
	view := h.node.Store.View()
	var absent []*v1.Machine
	for uid := range q.Machines {
		if m := state.MachineByUID(view, uid); m != nil {
			absent = append(absent, m)
		}
	}
	for _, answer := range chans.Each(h.witnesses(view, q, absent), func(l *link) *agentproto.Answer {
		q, peer := q, state.MachineByUID(view, l.uid)
		q.Ports = map[string][]string{}
		for _, m := range absent {
			q.Ports[string(m.UID)] = ReadinessPorts(m, peer)
		}
		if answer, err := h.AskHere(ctx, l.uid, agentproto.Question{Reach: &q}); err == nil && answer.Error == "" {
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

// witnesses picks at random among the agents that are in touch, and adds one from each
// absent machine's own fleet and network, since a firewall may admit no other.
func (h *Hub) witnesses(view state.View, q agentproto.Reach, absent []*v1.Machine) (chosen []*link) {
	type circle struct {
		fleet v1.Ref
		network
	}
	uncovered, links := map[circle]bool{}, h.all()
	for _, m := range absent {
		if len(ReadinessPorts(m, m)) > 0 {
			uncovered[circle{state.FleetOf(m), networkOf(m)}] = true
		}
	}
	for _, i := range rand.Perm(len(links)) {
		l := links[i]
		l.mu.Lock()
		able := l.report.Level() >= level.Oldest && time.Since(l.heardAt) < h.config.Timing.Heartbeat.Std()*3/2
		l.mu.Unlock()
		m := state.MachineByUID(view, l.uid)
		if !able || m == nil || q.Machines[l.uid] != "" {
			continue
		}
		if own := (circle{state.FleetOf(m), networkOf(m)}); uncovered[own] || len(chosen) < witnessesPerServer {
			delete(uncovered, own)
			chosen = append(chosen, l)
		}
		if len(chosen) >= witnessesPerServer && len(uncovered) == 0 {
			break
		}
	}
	return chosen
}
