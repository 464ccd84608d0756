package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/preview"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// promise is a preview, beside what the models held when it was made.
type promise struct {
	v1.Effect
	machines []*v1.Machine
	// boots and runs are the agents', by machine name. Underway has those that were in a turn, or on their way in or out.
	boots    map[string]int
	runs     map[string]string
	underway map[string]bool
}

// previewed makes an operator's edit, and returns what its dry run would have said.
func (w *world) previewed(d *state.Draft, env admit.Env, ref v1.Ref, edit func(*state.Draft, admit.Env) error) (*promise, error) {
	before, trial := d.Fork(), env
	trial.World = env.World.Observed()
	after := before.Fork()
	refusal, err := edit(after, trial), edit(d, env)
	if fmt.Sprint(refusal) != fmt.Sprint(err) {
		w.broken(12, "the dry run gave %v, and the real call %v", refusal, err)
	} else if err != nil {
		return nil, err
	}
	prices, unit := *catalog, &cloud.Price{Charge: cloud.Charge{Monthly: 1}}
	prices.Prices = cloud.Prices{VolumeGB: unit, Address: unit}
	p := &promise{
		Effect:   preview.Write{Before: before, After: after, Changes: after.Changes(), Env: trial}.Effect(&prices, ref),
		machines: state.Machines.InFleet(before, ref), boots: map[string]int{}, runs: map[string]string{}, underway: map[string]bool{},
	}
	if id := (preview.Write{Before: before, After: d.Fork(), Changes: d.Changes(), Env: env}).ID(); id != p.ID {
		w.broken(12, "nothing has changed since the preview, and its confirmation is refused")
	}
	for _, m := range p.machines {
		s := &m.Status
		if p.underway[m.Name] = s.Removal != nil || s.Update != nil || s.Upkeep.Turn != nil || s.StartedAt == nil || lifecycle.StandIn(m); !p.underway[m.Name] {
			a := w.linode.find(s.Instance.ID).agent
			p.boots[m.Name], p.runs[m.Name] = a.boots, a.report.Revision
		}
	}
	w.logf("preview: %+v, %+v", p.Effect, p.MonthlyCost)
	return p, nil
}

// bill is what Linode really charges for all that Skein keeps there.
func (w *world) bill() (dollars float64) {
	for _, in := range w.linode.ours() {
		dollars += catalog.Types[in.Type].Instance.Monthly
	}
	for _, v := range w.linode.volumes {
		dollars += float64(v.SizeGB)
	}
	return dollars + float64(len(w.linode.addresses))
}

// rest runs the world until nothing has been written for longer than any soak or analysis.
func (w *world) rest() {
	for version, tries := uint64(0), 0; version != w.view().Version(); tries++ {
		if version = w.view().Version(); tries > 200 {
			w.stuck("the fleet never rests\n%s", w.describe())
		}
		w.run(100 * time.Second)
	}
}

// checkPreview compares a preview with what Linode and the agents hold once the fleet rests.
func (w *world) checkPreview(p *promise, ref v1.Ref, instances map[string]*instance) {
	got := map[string][]string{}
	for _, m := range p.machines {
		in, named := instances[string(m.UID)], slices.Contains(p.Deletes, m.Name)
		gone := in == nil || in.deleting
		add := func(what string, happened bool) {
			if happened {
				got[what] = append(got[what], m.Name)
			}
		}
		switch {
		case (m.Status.Removal != nil || lifecycle.StandIn(m)) && !named && !slices.Contains(p.Releases, m.Name):
		case gone && in == nil && slices.Contains(p.Releases, m.Name):
			add("releases", true) // It never had an instance.
		case gone && (in != nil || state.Machines.Get(w.view(), m.Name) == nil):
			add("deletes", true)
		case gone:
		case !cloud.HasTag(in.Tags, clusterTag):
			add("releases", true)
		case p.underway[m.Name]:
			add("reboots", slices.Contains(p.Reboots, m.Name))
			add("inPlace", slices.Contains(p.InPlace, m.Name))
			add("standby", slices.Contains(p.Standby, m.Name))
		default:
			add("reboots", in.agent.boots > p.boots[m.Name])
			add("inPlace", in.agent.report.Revision != p.runs[m.Name] || state.Machines.Get(w.view(), m.Name).Status.Update != nil) // In standby, it waits to be activated.
			add("standby", in.agent.stopped && !lifecycle.InStandby(m))
		}
	}
	for i, named := range [][]string{p.Deletes, p.Releases, p.Reboots, p.InPlace, p.Standby} {
		if what := []string{"deletes", "releases", "reboots", "inPlace", "standby"}[i]; !slices.Equal(named, got[what]) {
			w.broken(12, "the preview's %s were %v, and the real ones %v\n%s", what, named, got[what], w.describe())
		}
	}
	made := count(w.fleet(ref), func(m *v1.Machine) bool {
		return !lifecycle.StandIn(m) && !slices.ContainsFunc(p.machines, func(old *v1.Machine) bool { return old.UID == m.UID })
	})
	if made != p.Creates {
		w.broken(12, "the preview created %d machines, and the action %d\n%s", p.Creates, made, w.describe())
	}
	if w.bill() != p.MonthlyCost.After && !slices.Contains(p.WaitsFor, string(reason.Frozen)) {
		w.broken(12, "the preview's cost was $%v, and the bill is $%v\n%s", p.MonthlyCost.After, w.bill(), w.describe())
	}
	for _, why := range p.WaitsFor {
		if !reason.Has(state.OwnerOf(w.view(), ref).OwnerStatus().Waiting, reason.Reason(why)) {
			w.broken(12, "the preview waits for %s, and the fleet does not\n%s", why, w.describe())
		}
	}
}

// commandFleet gives one of the commands that change a fleet or a machine.
func (w *world) commandFleet(m *manifest, most int32) {
	machine, domains := pick(w, w.fleet(m.ref())...), m.Domains
	switch n := w.rand.IntN(20); {
	case n < 3:
		m.Replicas = w.rand.Int32N(most + 1)
		w.apply(*m)
	case n < 5:
		if m.App != "" && n == 3 {
			m.App = pick(w, "a", "b", "c")
		} else {
			m.Size = pick(w, "small", "medium", "large")
		}
		w.apply(*m)
	case n < 9:
		if w.revise(m, most, 0); m.Slots != "" {
			m.Domains, m.GB = domains, max(m.GB, pick[int32](w, 10, 10, 20, 30))
		}
		w.apply(*m)
	case n < 14:
		w.act(m.ref(), pick(w, v1.ActionPause, v1.ActionResume, v1.ActionResume, v1.ActionResume, v1.ActionRestart, v1.ActionUndo, v1.ActionConverge, v1.ActionReboot))
	case n < 15:
		w.freeze(map[bool]string{true: "by hand"}[state.ClusterOf(w.view()).Frozen == "" && w.chance(0.5)])
	case machine != nil:
		w.commandMachine(v1.RefOf(machine))
	}
}

// previewEach keeps the preview of the latest command in last. It returns every instance that there has been, by uid.
func (w *world) previewEach(ref v1.Ref, last **promise) map[string]*instance {
	w.previews = func(d *state.Draft, env admit.Env, edit func(*state.Draft, admit.Env) error) error {
		p, err := w.previewed(d, env, ref, edit)
		if err == nil {
			*last = p
		}
		return err
	}
	instances := map[string]*instance{}
	w.every(time.Second, func() {
		for _, in := range w.linode.instances {
			instances[in.uid] = in
		}
	})
	return instances
}

func TestAPreviewAllowsForTheTimeOfAReleaseCommand(t *testing.T) {
	for name, command := range map[string]func(*world, manifest){
		"a pause lets it end": func(w *world, m manifest) {
			w.run(bootTime + 10*time.Second)
			w.act(m.ref(), v1.ActionPause)
		},
		"the fleet grows meanwhile with the former type": func(w *world, m manifest) {
			w.rest()
			m.Replicas, m.Size = 3, "medium"
			w.apply(m)
		},
	} {
		w, m := newWorld(1), manifest{Name: "web", Kind: v1.KindMachineDeployment, Domains: []string{"east"}}
		for setting := range strings.FieldsSeq("Replicas=2 Surge=1 Unavailable=1 Image=v1 MaxParallel=1 OnDelete=true App=a Release=quick") {
			m.set(setting)
		}
		if failure := w.attempt(15, func() {
			var last *promise
			instances := w.previewEach(m.ref(), &last)
			w.apply(m)
			command(w, m)
			w.run(time.Second)
			w.rest()
			w.checkPreview(last, m.ref(), instances)
		}); failure != "" {
			t.Errorf("%s: %s", name, failure)
		}
	}
}

// TestAPreviewIsWhatFollows is the first half of promise 12. Some commands come while the last is still being carried out.
func TestAPreviewIsWhatFollows(t *testing.T) {
	overSeeds(t, *seeds/5, func(w *world) {
		most := min(w.size(), 14)
		m := w.randomManifest(most)
		if m.Kind != v1.KindMachineSet {
			m.Canary, m.OnDelete = pick[int32](w, 0, 1, 2), w.chance(0.1)
			m.Analysis = pick(w, "", "", "well", "errors")
			if w.chance(0.25) {
				m.Slots, m.Spread = pick(w, "volume", "all"), false
			}
		}
		if w.chance(0.3) {
			m.App, m.Release = "a", pick(w, "", quick)
		}
		var last *promise
		instances, overlaps := w.previewEach(m.ref(), &last), false
		w.apply(m)
		for range 8 {
			if w.run(time.Second); w.chance(0.2) {
				w.run(w.upTo(2 * time.Minute))
				overlaps = true
			} else if w.rest(); last != nil {
				// When two kinds of work overlap, which machine goes or is the canary depends on their timing.
				races := overlaps && min(1, len(last.Deletes))+min(1, len(last.Reboots))+min(1, len(last.InPlace)) > 1
				// An analysis that fails is a fault, which only a later preview can know of.
				failed := reason.Has(state.OwnerOf(w.view(), m.ref()).OwnerStatus().Waiting, reason.AnalysisFailed)
				if !races && (!failed || slices.Contains(last.WaitsFor, string(reason.AnalysisFailed))) {
					w.checkPreview(last, m.ref(), instances)
				}
				last, overlaps = nil, false
			}
			w.commandFleet(&m, most)
		}
	})
}
