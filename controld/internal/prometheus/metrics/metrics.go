// Package metrics owns what /metrics reports. No series has a label for a single
// machine, so their number does not grow with the fleet.
package metrics

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/version"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Calls counts calls to Linode, and planners that panicked.
type Calls struct {
	counter *prometheus.CounterVec
	panics  prometheus.Counter
}

// NewCalls starts at zero.
func NewCalls() Calls {
	return Calls{prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "skein_linode_calls_total", Help: "Calls that this server made to Linode, by operation and result.",
	}, []string{"operation", "result"}), prometheus.NewCounter(prometheus.CounterOpts{
		Name: "skein_planner_panics_total", Help: "Faults in Skein's own planning while this server led.",
	})}
}

// Panicked records one panic.
func (c Calls) Panicked() { c.panics.Inc() }

// Count records one call.
func (c Calls) Count(op cloud.Op, result cloud.Result) {
	outcome := "OK"
	if result.Err != nil {
		outcome = string(result.Err.Fault)
	}
	c.counter.WithLabelValues(string(op), outcome).Inc()
}

// Handler reads the node at each scrape. It reports the fleets that a view holds.
func Handler(node *cluster.Node, calls Calls, tokenExpiry func() time.Time, more ...prometheus.Collector) func(state.View) http.Handler {
	process := prometheus.NewRegistry()
	process.MustRegister(calls.counter, calls.panics, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	process.MustRegister(more...)
	return func(view state.View) http.Handler {
		seen := prometheus.NewRegistry()
		seen.MustRegister(collector{node, view, tokenExpiry})
		return promhttp.HandlerFor(prometheus.Gatherers{process, seen}, promhttp.HandlerOpts{DisableCompression: true})
	}
}

type collector struct {
	node        *cluster.Node
	view        state.View
	tokenExpiry func() time.Time
}

func (collector) Describe(chan<- *prometheus.Desc) {}

// gauges sends samples. Labels alternate names and values.
type gauges chan<- prometheus.Metric

func (g gauges) add(name, help string, value float64, labels ...string) {
	fixed := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		fixed[labels[i]] = labels[i+1]
	}
	g <- prometheus.MustNewConstMetric(prometheus.NewDesc("skein_"+name, help, nil, fixed), prometheus.GaugeValue, value)
}

func one(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	g, n, view := gauges(ch), c.node, c.view
	g.add("build_info", "The version that this server runs.", 1, "version", version.String())
	g.add("raft_leader", "1 if this server leads.", one(n.Loop() != nil))
	g.add("raft_has_leader", "1 if this server knows of a leader.", one(n.LeaderID() != ""))
	g.add("raft_term", "Raft's current term.", float64(n.Term()))
	g.add("raft_applied_index", "The last write that this server applied.", float64(view.Index()))
	g.add("raft_voters", "Servers that count towards quorum.", float64(len(n.Voters())))
	g.add("raft_failure_tolerance", "How many more servers can fail without losing quorum; negative without one.",
		float64(cluster.Tolerance(n.ServersHeardSince(time.Now().Add(-5*time.Second)))))
	g.add("agents_connected", "Agents linked to this server.", float64(n.Agents()))
	g.add("frozen", "1 while the cluster is frozen.", one(state.ClusterOf(view).Frozen != ""))

	const expiry, expiryHelp = "certificate_expiry_timestamp_seconds", "When a certificate lapses."
	g.add(expiry, expiryHelp, float64(n.Dir.Trust().CA.Cert.NotAfter.Unix()), "certificate", "ca")
	if cert, err := n.Credentials.Certificate(); err == nil {
		g.add(expiry, expiryHelp, float64(cert.Leaf.NotAfter.Unix()), "certificate", "server")
	}
	if at := c.tokenExpiry(); !at.IsZero() {
		g.add("linode_token_expiry_timestamp_seconds", "When this server's Linode token expires, if it does and may see that.", float64(at.Unix()))
	}
	if loop := n.Loop(); loop != nil {
		g.autoscale(view, loop.Autoscaled())
		for kind, rate := range loop.Rates() {
			if time.Now().After(rate.Reset) {
				rate.Remaining = rate.Limit
			}
			g.add("linode_rate_limit", "Calls of a kind that Linode allows in a window.", float64(rate.Limit), "calls", kind)
			g.add("linode_rate_remaining", "Calls of a kind left in Linode's current window.", float64(max(0, rate.Remaining)), "calls", kind)
		}
	}
	for _, owner := range state.Fleets(view) {
		g.fleet(view, owner)
		g.app(view, owner)
	}
	g.jobs(view)
	g.backups(view)
	g.rotation(view)
	g.slots(view)
	g.notifiers(view)
	g.upkeep(view)
}

var phases = []v1.Phase{v1.PhasePending, v1.PhaseProvisioning, v1.PhaseJoining, v1.PhaseRunning, v1.PhaseStandby, v1.PhaseStopped, v1.PhaseDraining, v1.PhaseDeleting, v1.PhaseFailed}

func (g gauges) fleet(view state.View, owner v1.Owner) {
	ref, status := v1.RefOf(owner), owner.OwnerStatus()
	fleet := ref.String()
	byPhase := map[v1.Phase]float64{}
	for _, m := range state.Machines.InFleet(view, ref) {
		byPhase[m.Status.Phase]++
	}
	for _, phase := range phases {
		g.add("machines", "Machines by phase.", byPhase[phase], "fleet", fleet, "phase", string(phase))
	}
	g.add("replicas_wanted", "The fleet's replicas.", float64(*owner.SetSpec().Replicas), "fleet", fleet)
	g.add("replicas_available", "Available machines.", float64(status.AvailableReplicas), "fleet", fleet)
	g.add("replicas_up_to_date", "Machines on the current revision.", float64(status.UpToDateReplicas), "fleet", fleet)
	g.add("replicas_drifted", "Machines whose last drift check found changes or failed.", float64(status.DriftedReplicas), "fleet", fleet)
	g.add("replacement_stopped", "1 while too many machines are unhealthy to replace any.", one(lifecycle.IsTrue(status.Conditions, v1.ConditionReplacementStopped)), "fleet", fleet)
	g.add("rollout_stopped", "1 while the fleet's rollout cannot continue without an operator.", one(lifecycle.Condition(status.Conditions, v1.ConditionProgressing).Status == "False"), "fleet", fleet)
	reported := map[string]bool{}
	for _, w := range status.Waiting { // Trouble comes first, and wins if a reason repeats.
		if !reported[w.Reason] {
			reported[w.Reason] = true
			g.add("wait_age_seconds", "How long the fleet has had a reason to wait.", time.Since(w.Since.Time).Seconds(),
				"fleet", fleet, "reason", w.Reason, "trouble", strconv.FormatBool(w.Trouble))
		}
	}
}
