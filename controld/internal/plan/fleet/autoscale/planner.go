// Package autoscale sets the replicas of autoscaled fleets. The arithmetic is in
// internal/autoscale, which the command shares. This package shows it the fleet,
// chooses whose paid hour is over, and writes only what was decided. The fleet's
// own planner then creates, and takes each removal through the gate.
package autoscale

import (
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/autoscale"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const kind = "autoscale"

type planner struct {
	fleets map[v1.Ref]*memory
	prices prices
	board  *Board
}

// memory is what a term knows of one fleet.
type memory struct {
	scaler *autoscale.Scaler
	// of is the owner's uid, and since the leader's, when the scaler was made.
	of        string
	since     time.Time
	decidedAt time.Time
	// steps is the longest that drain steps were seen to take.
	steps time.Duration
}

// Planner decides about each autoscaled fleet once a heartbeat, and posts every decision on the board.
func Planner(board *Board) plan.Planner {
	p := &planner{fleets: map[v1.Ref]*memory{}, board: board}
	return plan.Planner{
		Kind: kind, Plan: p.plan,
		Fleet: func(_ state.Reader, name string) v1.Ref { return refOf(name) },
		All: func(r state.Reader) []string {
			return each.Map(each.Where(state.Fleets(r), func(o v1.Owner) bool { return v1.AutoscaleOf(o) != nil }), nameOf)
		},
		Concerns: func(c state.Change) []plan.Subject {
			old, _ := c.Old.(v1.Owner)
			updated, _ := c.New.(v1.Owner)
			if (v1.AutoscaleOf(old) == nil) == (v1.AutoscaleOf(updated) == nil) {
				return nil
			}
			return []plan.Subject{{Kind: kind, Name: nameOf(c.Record().(v1.Owner))}}
		},
	}
}

func nameOf(o v1.Owner) string { return v1.RefOf(o).Kind + "/" + o.GetName() }

func refOf(name string) (ref v1.Ref) {
	ref.Kind, ref.Name, _ = strings.Cut(name, "/")
	return ref
}

func (p *planner) plan(d *state.Draft, w *plan.World, name string) (next plan.Next) {
	ref := refOf(name)
	stored := state.OwnerOf(d, ref)
	spec := v1.AutoscaleOf(stored)
	if spec == nil {
		state.Rhythms.Delete(d, ref.String())
	}
	if spec == nil || stored.GetDeletionTimestamp() != nil || state.ClusterOf(d).Frozen != "" {
		delete(p.fleets, ref)
		p.board.post(ref, nil)
		return next
	}
	m := p.recall(w, stored)
	if next, due := m.pace(w, spec); !due {
		return next
	}
	m.decidedAt = w.Now
	next, _ = m.pace(w, spec)

	r := roster.New(w, state.CopyOwner(stored), state.HistoryOf(d, ref), state.Machines.InFleet(d, ref))
	fleet := observe(r)
	fleet.History = historyOf(d, r)
	if spec.MaxMonthlyCost != nil {
		fleet.Ceilings = append(fleet.Ceilings, Affordable(r, p.prices.catalog))
		next.Requests = p.prices.refresh(w)
	}
	decision := m.scaler.Decide(fleet)
	m.timeDrains(r)
	if decision.History != nil {
		state.Rhythms.Put(d, &state.Rhythm{Key: state.Key{Name: ref.String()}, Metrics: revision.Hash(spec.Metrics), From: decision.History.From, Needs: decision.History.Needs})
	}
	p.board.post(ref, new(decision.Status(w.Now)))
	if notes, changed := carry(r, decision, m.steps); changed {
		state.PutObject(d, r.Owner)
		notes.Emit(d, w.Now)
		next.Wake = append(next.Wake, plan.FleetSubject(ref))
	}
	return next
}

// recall starts afresh in each term, and after a freeze.
func (p *planner) recall(w *plan.World, o v1.Owner) *memory {
	m := p.fleets[v1.RefOf(o)]
	if m == nil || m.of != string(o.GetUID()) || !m.since.Equal(w.TermStart) {
		m = &memory{scaler: autoscale.New(int(*o.SetSpec().Replicas)-roster.Spare(o), w.Heartbeat), of: string(o.GetUID()), since: w.TermStart}
		p.fleets[v1.RefOf(o)] = m
	}
	return m
}

// pace says whether a decision is due, and otherwise what to wait for. Queries
// are answered once a heartbeat, so deciding as they come in saves up to one.
func (m *memory) pace(w *plan.World, spec *v1.Autoscale) (next plan.Next, due bool) {
	wait := w.Heartbeat
	for _, metric := range spec.Metrics {
		if metric.Prometheus != nil {
			wait = w.Heartbeat / 2
			if query := plan.QuerySubject(metric.Prometheus.PrometheusQuery); !w.Totals[query].At.After(m.decidedAt) {
				next.Awaits = append(next.Awaits, query)
			}
		}
	}
	if len(next.Awaits) > 0 {
		wait = w.Heartbeat * 5 / 4
	}
	return next, next.Passed(w.Now, m.decidedAt.Add(wait))
}

func (m *memory) timeDrains(r *roster.Roster) {
	for _, member := range r.Members {
		drain := member.Status.Drain
		troubled := slices.ContainsFunc(member.Status.Waiting, func(w v1.Wait) bool { return w.Trouble })
		if member.Status.Removal != nil && drain != nil && drain.OrderedAt != nil && drain.AcknowledgedAt == nil && !troubled {
			m.steps = max(m.steps, r.Now.Sub(drain.OrderedAt.Time)+r.Heartbeat)
		}
	}
}

// historyOf leaves out what was learnt under other metrics or targets, since it counts machines.
func historyOf(s state.Reader, r *roster.Roster) autoscale.History {
	if rhythm := state.Rhythms.Get(s, r.Ref.String()); rhythm != nil && rhythm.Metrics == revision.Hash(v1.AutoscaleOf(r.Owner).Metrics) {
		return autoscale.History{From: rhythm.From, Needs: rhythm.Needs}
	}
	return autoscale.History{}
}
