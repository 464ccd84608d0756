package hub

import (
	"context"
	"sync"
	"time"

	"github.com/skein-fleet/skein/controld/internal/agents/liveness"
	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/chans"
)

// relay carries what agents say to the leader, in batches. Reports and samples go at once;
// heartbeats wait for the next batch.
type relay struct {
	send   func(context.Context, []news) (struct{}, error)
	urgent chan struct{}

	mu      sync.Mutex
	pending map[*link]bool
	// okAt is when the leader last took a batch.
	okAt time.Time
}

// news gives an age, not a time, since servers' clocks differ.
type news struct {
	UID    string             `json:"uid"`
	Age    time.Duration      `json:"age"`
	Report *agentproto.Report `json:"report"`
	// Stranger is true if it came from an address that the instance does not have.
	Stranger bool `json:"stranger,omitempty"`

	Samples   []agentproto.Sample `json:"samples,omitempty" level:"2"`
	SampleAge time.Duration       `json:"sampleAge,omitempty" level:"2"`
}

func (r *relay) start(node *cluster.Node, clones *cloneGuard, unheard *liveness.List) {
	r.pending, r.urgent = map[*link]bool{}, make(chan struct{}, 1)
	r.send = cluster.LeaderCall(node, "/agent-news", func(_ context.Context, loop *leader.Loop, batch []news) (struct{}, error) {
		events, now := make([]leader.Event, 0, len(batch)), time.Now()
		for _, n := range batch {
			if at := now.Add(-n.Age); clones.believes(n, at) {
				events = append(events, leader.Heard{UID: n.UID, At: at, Report: n.Report})
				unheard.Heard(n.UID, at, n.Report.GossipPort)
				if len(n.Samples) > 0 {
					events = append(events, leader.Sampled{UID: n.UID, At: now.Add(-n.SampleAge), Samples: n.Samples})
				}
			}
		}
		if len(events) > 0 {
			loop.Tell(events...)
		}
		return struct{}{}, nil
	})
}

func (r *relay) add(l *link, urgent bool) {
	r.mu.Lock()
	r.pending[l] = true
	r.mu.Unlock()
	if urgent {
		chans.Wake(r.urgent)
	}
}

func (r *relay) take() []news {
	r.mu.Lock()
	pending := r.pending
	r.pending = make(map[*link]bool, len(pending))
	r.mu.Unlock()
	batch := make([]news, 0, len(pending))
	for l := range pending {
		l.mu.Lock()
		if l.report != nil {
			n := news{UID: l.uid, Age: time.Since(l.heardAt), Report: l.report, Stranger: l.stranger}
			if len(l.samples) > 0 { // They go once, since the next are only a heartbeat away.
				n.Samples, n.SampleAge, l.samples = l.samples, time.Since(l.sampledAt), nil
			}
			batch = append(batch, n)
		}
		l.mu.Unlock()
	}
	return batch
}

func (r *relay) healthy(patience time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.okAt) < patience
}

// patience is how long this server keeps its agents without a leader: long
// enough for an election, and short enough that they find another server before
// a leader that it is cut off from gives up on them.
//
// Time that it was starved of is added: dropping them all would starve it further.
func (h *Hub) patience() time.Duration {
	usual := max(h.config.Timing.Heartbeat.Std(), 3*time.Second)
	return usual + min(h.meter.Lost(), 2*usual)
}

// Run relays until ctx ends, and then drops every link.
func (h *Hub) Run(ctx context.Context) {
	defer h.dropAll()
	tick := time.NewTicker(min(h.config.Timing.Heartbeat.Std()/4, time.Second))
	defer tick.Stop()
	for everything, sweptAt := true, time.Now(); ctx.Err() == nil; {
		changed, urgent := h.node.Changed(), h.relay.urgent
		if everything = !h.relayOnce(ctx, everything); everything && !h.relay.healthy(h.patience()) {
			h.dropAll()
		}
		if everything { // The next try is a large one, which no agent may hurry.
			urgent = nil
		}
		if time.Since(sweptAt) > h.config.Timing.Heartbeat.Std()/2 {
			sweptAt = time.Now()
			h.dropSilent(sweptAt)
		}
		select {
		case <-ctx.Done():
		case <-changed:
			everything = true
		case <-urgent:
		case <-tick.C:
		}
	}
}

// relayOnce reports whether the leader took the batch. A new leader knows
// nothing, so it is sent everything.
func (h *Hub) relayOnce(ctx context.Context, everything bool) bool {
	ctx, cancel := context.WithTimeout(ctx, h.patience()/2)
	defer cancel()
	if everything {
		if _, err := h.node.Sync(ctx); err != nil {
			return false
		}
		for _, l := range h.all() {
			h.relay.add(l, false)
		}
	}
	if _, err := h.relay.send(ctx, h.relay.take()); err != nil {
		return false
	}
	h.relay.mu.Lock()
	defer h.relay.mu.Unlock()
	h.relay.okAt = time.Now()
	return true
}

// dropSilent spares those whose words this server may have had no time to read.
func (h *Hub) dropSilent(now time.Time) {
	patience := h.config.Settings().Silence() + h.meter.Lost()
	for _, l := range h.all() {
		l.mu.Lock()
		silent := now.Sub(l.heardAt) > patience
		l.mu.Unlock()
		if silent {
			l.drop()
		}
	}
}

func (h *Hub) dropAll() {
	for _, l := range h.all() {
		l.drop()
	}
}
