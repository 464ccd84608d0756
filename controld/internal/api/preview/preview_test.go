package preview

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	budgets = "strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 1}},"
	config  = "config: {bundle: site, maxParallel: 2, secrets: [{name: db, key: one, path: /1, onChange: Rewrite}, {name: db, key: two, path: /2}]},"
)

var web = v1.Ref{Kind: v1.KindMachineDeployment, Name: "web"}

func deployment(spec, plan string) string {
	return fmt.Sprintf("kind: MachineDeployment, metadata: {name: web}, spec: {%s template: {spec: {%s providerSpec: {value: {region: east, type: %s, image: a}}}}}", spec, config, plan)
}

func secret(data string) string {
	return "kind: Secret, metadata: {name: db}, stringData: {" + data + "}"
}

func bundle(digit string) string {
	return "kind: ConfigBundle, metadata: {name: site}, spec: {engine: exec, digest: 'sha256:" + strings.Repeat(digit, 64) + "'}"
}

func apply(t testing.TB, d *state.Draft, env admit.Env, manifests ...string) admit.Outcome {
	var objects []v1.Object
	for _, manifest := range manifests {
		data, err := yaml.YAMLToJSON([]byte("{apiVersion: skein.dev/v1, " + manifest + "}"))
		o, _, errs := admit.Read(data)
		if err != nil || len(errs) > 0 {
			t.Fatal(err, errs)
		}
		objects = append(objects, o)
	}
	out, err := admit.Apply(d, env, objects, admit.Declare)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// serving gives a fleet of six machines that have served for two days.
func serving(t *testing.T) (*state.Draft, admit.Env) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	env := admit.Env{Settings: plan.Settings{Heartbeat: time.Second, MaxMachines: 10}, Now: now, Rand: rand.New(rand.NewPCG(1, 2)), DryRun: true}
	d := state.NewStore().Draft()
	state.Clusters.Put(d, &state.Cluster{ID: "0123456789ab", Level: level.Newest})
	apply(t, d, env, deployment("replicas: 6,"+budgets, "small"), bundle("a"), secret("one: x, two: x"))
	for range 2 {
		fleet.Assume(d, plan.NewWorld(env.Settings, now, env.Rand), state.OwnerOf(d, web), false)
		for _, m := range state.Machines.List(d) {
			state.Machines.Put(d, new(*asIfDone(m, state.OwnerOf(d, web).SetSpec(), now)))
		}
	}
	env.Now = now.Add(48 * time.Hour)
	return d, env
}

func rehearse(t *testing.T, d *state.Draft, env admit.Env, manifest string) v1.Effect {
	after := d.Fork()
	apply(t, after, env, manifest)
	return Write{Before: d, After: after, Changes: after.Changes(), Env: env}.Effect(nil)
}

func TestAnEffectNamesTheHookThatHoldsADelete(t *testing.T) {
	d, env := serving(t)
	m := new(*state.Machines.List(d)[0])
	m.Annotations = map[string]string{v1.PreDrainHookPrefix + "a": "", v1.PreDrainHookPrefix + "b": ""}
	state.Machines.Put(d, m)
	e := rehearse(t, d, env, deployment("replicas: 0,", "small"))
	if !slices.Equal(e.WaitsFor, []string{"PreDrainHook"}) || !slices.Contains(e.Notes, "a hook holds the delete of "+m.Name+" until its annotation is removed") {
		t.Errorf("it waits for %q, and notes %q", e.WaitsFor, e.Notes)
	}
}

func TestAnEffectLeavesOutMachinesThatExpireAnyway(t *testing.T) {
	const expiring = "upkeep: {maxLifetime: 24h},"
	d, env := serving(t)
	apply(t, d, env, deployment(expiring, "small"))
	if e := rehearse(t, d, env, deployment("replicas: 7,"+expiring, "small")); e.Creates != 1 || len(e.Deletes) > 0 {
		t.Errorf("one more replica creates %d, and deletes %q", e.Creates, e.Deletes)
	}
}

func TestAPlanGivesThePacesTheCostAndWhatHoldsItBack(t *testing.T) {
	d, env := serving(t)
	catalog := &cloud.Catalog{Types: map[string]cloud.Type{"small": {Instance: cloud.Price{Charge: cloud.Charge{Monthly: 5}}}, "large": {Instance: cloud.Price{Charge: cloud.Charge{Monthly: 10}}}}}

	for _, c := range []struct {
		manifest, want string
		deletes        int
		notes          []string
	}{
		{secret("one: z, two: x"), "[{rewrite a Secret's file 6 6}] $30 to $30", 0, nil},
		{secret("one: x, two: z"), "[{move in place 6 2}] $30 to $30", 0, []string{"strategy.soak"}},
		{bundle("b"), "[{move in place 6 2}] $30 to $30, with a dry run", 0, []string{"strategy.soak"}},
		{deployment("replicas: 2,", "small"), "[{delete 4 4}] $30 to $10", 4, nil},
		{deployment(budgets, "large"), "[{replace 6 3}] $30 to $60", 6, []string{"strategy.soak"}},
		{deployment("paused: true, strategy: {soak: 0s},", "large"), "[{replace 6 1}] $30 to $30, and $60 once resumed", 6, []string{"is paused"}},
		{deployment("strategy: {soak: 0s, canary: 2},", "large"), "[{replace 6 1}] $30 to $40, and $60 once resumed", 6, []string{"canary of 2 machines"}},
		{deployment("strategy: {soak: 0s, canary: 6},", "large"), "[{replace 6 1}] $30 to $60", 6, nil},
		{deployment("strategy: {type: OnDelete},", "large"), "[] $30 to $30", 0, []string{"6 machines on an earlier template"}},
		{deployment("upkeep: {maxLifetime: 24h},", "small"), "[{replace 6 1}] $30 to $30", 6, []string{"6 machines would be past maxLifetime"}},
		{deployment("upkeep: {maxLifetime: 240h, reboot: WhenRequired, agent: Auto},", "small"), "[] $30 to $30", 0, []string{"rebooted", "upgraded"}},
		{deployment("autoscale: {min: 2, max: 9, maxMonthlyCost: 40, metrics: [{cpu: {target: 50}}]},", "small"), "[] $30 to $30, 2 for $10 to 8 for $40", 0, []string{"short of its max of 9"}},
	} {
		after := d.Fork()
		out := apply(t, after, env, c.manifest)
		w := Write{Before: d, After: after, Changes: after.Changes(), Env: env}
		p := w.Plan(out, catalog).Owners[0]
		got := fmt.Sprintf("%v $%v to $%v", p.Paces, *p.MonthlyCostBefore, *p.MonthlyCostAfter)
		if p.Resumed != nil {
			got += fmt.Sprintf(", and $%v once resumed", *p.Resumed.MonthlyCostAfter)
		}
		if p.DryRun != nil {
			got += ", with a dry run"
		}
		if a := p.Autoscale; a != nil {
			got += fmt.Sprintf(", %d for $%v to %d for $%v", a.Min, *a.MonthlyCostMin, a.Max, *a.MonthlyCostMax)
		}
		if got != c.want || !slices.EqualFunc(p.Notes, c.notes, strings.Contains) {
			t.Errorf("%s:\ngot %s %q\nwant %s %q", c.manifest, got, p.Notes, c.want, c.notes)
		}
		if w.CheckDeletes(out, c.deletes) != nil || w.CheckDeletes(out, c.deletes-1) == nil {
			t.Errorf("%s does not count as %d deletes", c.manifest, c.deletes)
		}
	}
}
