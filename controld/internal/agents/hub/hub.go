// Package hub owns the agent port: enrolment, and the agents' links, on which it
// pushes orders and takes reports.
//
// Any server holds links. It gives orders from its own copy of the committed
// state and relays reports to the leader, so a failover disturbs only the
// agents of the server that failed.
package hub

import (
	"context"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"

	"golang.org/x/time/rate"

	"github.com/skein-fleet/skein/controld/internal/agents/boot"
	"github.com/skein-fleet/skein/controld/internal/agents/liveness"
	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/guard/overload"
	"github.com/skein-fleet/skein/controld/internal/guard/ratelimit"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/store/bundles"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Hub serves agents.
type Hub struct {
	node   *cluster.Node
	config *config.Config
	blobs  *bundles.Replicator
	boot   *boot.Supplier

	bind func(context.Context, binding) (struct{}, error)
	// failures counts refused enrolments by address, and requests each machine's calls.
	failures, requests *ratelimit.Limiter
	relay              relay
	clones             cloneGuard
	rolls              rolls
	renewals           *rate.Limiter
	pushes             pushQueue
	meter              *overload.Meter
	askAgent           cluster.Question[question, agentproto.Answer]
	// questions has a chan agentproto.Answer for each that was asked.
	questions sync.Map
	// Unheard is kept by the leader.
	Unheard liveness.List

	mu    sync.Mutex
	links map[string]*link // by machine uid
}

// New registers the hub's calls between servers. Run must follow.
func New(node *cluster.Node, cfg *config.Config, blobs *bundles.Replicator, boot *boot.Supplier, meter *overload.Meter) *Hub {
	h := &Hub{node: node, config: cfg, blobs: blobs, boot: boot, meter: meter, links: map[string]*link{}, failures: ratelimit.New(1, 10), requests: ratelimit.New(20, 100)}
	h.renewals, h.rolls.byFleet = newRenewals(), map[string]*roll{}
	h.bind = cluster.LeaderCall(node, "/bind-key", bindKey)
	h.clones.start(node, cfg.Timing.Heartbeat.Std())
	h.relay.start(node, &h.clones, &h.Unheard)
	h.askAgent = cluster.NewQuestion(node, "/ask-agent", h.answer)
	node.Store.Listen(h.stateChanged)
	return h
}

// Handler serves the agent port.
func (h *Hub) Handler() http.Handler {
	const maxEnrolBytes, maxEnrolling = 4 << 10, 512
	mux := http.NewServeMux()
	mux.Handle("POST "+agentproto.PathEnrol, overload.AtMost(maxEnrolling, peer.Handler(maxEnrolBytes, h.enrol)))
	mux.Handle("POST "+agentproto.PathRenew, peer.Handler(maxEnrolBytes, h.renew))
	mux.Handle("GET "+agentproto.PathLink, refusing(h.link))
	mux.Handle("GET "+agentproto.PathBundles+"{digest}", refusing(h.bundle))
	mux.HandleFunc("GET "+agentproto.PathPackages+"{sha256}", h.boot.ServePackage)
	return mux
}

func refusing(serve func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			refusal := peer.Refusal(err)
			http.Error(w, refusal.Message, refusal.Code)
		}
	}
}

// bundle serves only what the machine's own orders name.
func (h *Hub) bundle(w http.ResponseWriter, r *http.Request) error {
	m, _, err := h.authenticate(r, false)
	if err != nil {
		return err
	}
	digest := r.PathValue("digest")
	if !ordered(h.node.Store.View(), m, digest) {
		view, err := h.node.Sync(r.Context()) // Another server may have given the order.
		if err != nil {
			return err
		}
		if !ordered(view, state.MachineByUID(view, string(m.UID)), digest) {
			return &peer.Error{Code: http.StatusForbidden, Message: "this machine's orders do not name that bundle"}
		}
	}
	file, err := h.blobs.Open(r.Context(), digest)
	if err != nil {
		return err
	}
	defer file.Close()
	bundles.Send(w, file)
	return nil
}

func ordered(view state.View, m *v1.Machine, digest string) bool {
	if m == nil {
		return false
	}
	if slices.Contains(revision.BundlesIn(&m.Spec.TemplateSpec), digest) {
		return true
	}
	told := orders.For(view, m)
	return told != nil && slices.Contains(orders.Bundles(told), digest)
}

// Count is the number of agents linked to this server.
func (h *Hub) Count() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.links)
}

func (h *Hub) find(uid string) *link {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.links[uid]
}

func (h *Hub) all() []*link {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.links))
}

// stateChanged pushes orders to the agents that a write concerns.
func (h *Hub) stateChanged(view state.View, changes []state.Change) {
	h.membersChanged(changes)
	everyone := changes == nil
	var secrets []string
	fleets := map[string]bool{}
	for _, c := range changes {
		switch record := c.Record().(type) {
		case *v1.Machine:
			h.nudge(record)
			if c.New == nil {
				h.clones.forget(string(record.UID))
			}
		case *v1.Slot:
			if m := state.Machines.Get(view, record.Status.Machine); m != nil {
				h.nudge(m)
			}
		case *state.Run:
			if m := state.MachineByUID(view, record.MachineUID); m != nil {
				h.nudge(m)
			}
		case *state.History:
			if old, _ := c.Old.(*state.History); old != nil && c.New != nil && orders.HistoryMatters(old, record) {
				fleets[record.Name] = true
			}
		case *v1.Secret:
			secrets = append(secrets, record.Name)
		case v1.Owner:
			old, _ := c.Old.(v1.Owner)
			everyone = everyone || old != nil && !reflect.DeepEqual(orders.Gauges(old), orders.Gauges(record))
			if v1.UpkeepOf(old).Reboot != v1.UpkeepOf(record).Reboot {
				fleets[v1.RefOf(record).String()] = true
			}
		case *v1.ConfigRun:
			everyone = everyone || c.Old == nil || c.New != nil && record.Status.CompletedAt != nil
		case *state.Cluster, *state.Server:
			everyone = true
		}
	}
	if everyone {
		for _, l := range h.all() {
			l.nudge()
		}
	} else if len(secrets)+len(fleets) > 0 {
		for m := range state.Machines.All(view) {
			if len(secrets) > 0 && orders.Uses(view, m, secrets) || fleets[state.FleetOf(m).String()] {
				h.nudge(m)
			}
		}
	}
}

func (h *Hub) nudge(m *v1.Machine) {
	if l := h.find(string(m.UID)); l != nil {
		l.nudge()
	}
}

// clusterMessage tells a machine's agent how to stay in touch.
func (h *Hub) clusterMessage(view state.View, m *v1.Machine) *agentproto.Cluster {
	c := state.ClusterOf(view)
	message := &agentproto.Cluster{Endpoints: h.boot.Endpoints(view), Heartbeat: h.config.Timing.Heartbeat, Frozen: c.Frozen != ""}
	if address := m.Status.Instance.PublicIPv4; address != "" {
		message.Gossip = agentproto.Gossip{Keys: c.GossipKeys, Port: h.config.Ports.Gossip, Advertise: address, OnCall: true}
	}
	return message
}
