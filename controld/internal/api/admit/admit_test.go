package admit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var web = v1.Ref{Kind: v1.KindMachineDeployment, Name: "web"}

// cluster is a state in which whatever is planned succeeds at once.
type cluster struct {
	t   *testing.T
	d   *state.Draft
	env Env
}

func document(kind, name, rest string) string {
	return fmt.Sprintf("{apiVersion: skein.dev/v1, kind: %s, metadata: {name: %s}, %s}", kind, name, rest)
}

func deployment(spec, image, config string) string {
	return document(web.Kind, web.Name, fmt.Sprintf(`spec: {%s template: {spec: {%s providerSpec: {value: {region: east, type: small, image: %s}}}}}`, spec, config, image))
}

func secret(data string) string { return document(v1.KindSecret, "db", "stringData: {"+data+"}") }

var bundle = document(v1.KindConfigBundle, "site", "spec: {engine: exec, digest: 'sha256:"+strings.Repeat("a", 64)+"'}")

func running(t *testing.T, manifests ...string) *cluster {
	settings := plan.Settings{Heartbeat: time.Second, Inventory: time.Minute, MaxMachines: 10}
	c := &cluster{t, state.NewStore().Draft(), Env{Settings: settings, Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Rand: rand.New(rand.NewPCG(1, 2)), DryRun: true}}
	state.Clusters.Put(c.d, &state.Cluster{ID: "0123456789ab", Level: level.Newest})
	c.accepts(manifests...)
	c.settle()
	return c
}

func (c *cluster) settle() {
	for range 2 {
		fleet.Assume(c.d, plan.NewWorld(c.env.Settings, c.env.Now, c.env.Rand), c.owner(), false)
		for i, m := range c.machines() {
			m = new(*m)
			m.Status.Instance.ID, m.Status.StartedAt, m.Status.ReadySince, m.Status.Update = 1+i, plan.Stamp(c.env.Now), plan.Stamp(c.env.Now), nil
			state.Machines.Put(c.d, m)
		}
	}
}

func (c *cluster) owner() v1.Owner         { return state.OwnerOf(c.d, web) }
func (c *cluster) machines() []*v1.Machine { return state.Machines.List(c.d) }

func (c *cluster) apply(d *state.Draft, manifests ...string) (out Outcome, err error) {
	c.t.Helper()
	var objects []v1.Object
	for _, manifest := range manifests {
		data, err := yaml.YAMLToJSON([]byte(manifest))
		o, _, errs := Read(data)
		if err != nil || len(errs) > 0 {
			c.t.Fatal(err, errs)
		}
		objects = append(objects, o)
	}
	err = d.Try(func(d *state.Draft) error {
		out, err = Apply(d, c.env, objects, Declare)
		return err
	})
	return out, err
}

func (c *cluster) accepts(manifests ...string) {
	c.t.Helper()
	_, err := c.apply(c.d, manifests...)
	c.says(err, "")
}

func (c *cluster) refuses(want string, manifests ...string) {
	c.t.Helper()
	_, err := c.apply(c.d, manifests...)
	c.says(err, want)
}

// says expects an error with want in it, or none if want is empty.
func (c *cluster) says(err error, want string) {
	c.t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		c.t.Fatalf("got %v, want %q", err, want)
	}
}

func (c *cluster) act(o v1.Object, action v1.Action, req v1.ActionRequest) error {
	return c.d.Try(func(d *state.Draft) error {
		_, err := Act(d, c.env, o, action, req)
		return err
	})
}

func (c *cluster) hasReplicas(want int32) {
	c.t.Helper()
	if got := *c.owner().SetSpec().Replicas; got != want {
		c.t.Fatalf("replicas is %d, want %d", got, want)
	}
}

func TestAnApplyKeepsLiveReplicasAndTheClustersLimit(t *testing.T) {
	c := running(t, deployment("replicas: 3,", "a", ""))
	c.accepts(deployment("", "b", ""))
	c.hasReplicas(3)
	c.refuses("maxMachines allows 10", deployment("replicas: 11,", "b", ""))
	c.refuses("appears twice", deployment("", "b", ""), deployment("", "c", ""))
	c.refuses("did you mean site?", deployment("", "b", "config: {bundle: sit},"), bundle)
}

func TestWhatIsInUseCannotGo(t *testing.T) {
	c := running(t, deployment("", "a", "config: {bundle: site, secrets: [{name: db, key: one, path: /p}]},"), bundle, secret("one: x, two: z"))
	c.accepts(secret("one: x"))
	c.refuses("drops a key that machinedeployment/web still uses", secret("two: z"))
	c.says(Delete(c.d, c.env, state.Secrets.Get(c.d, "db"), true), "in use by machinedeployment/web")
	c.says(Delete(c.d, c.env, state.Bundles.Get(c.d, "site"), true), "in use by machinedeployment/web")
	c.says(Delete(c.d, c.env, state.Sets.List(c.d)[0], true), "is owned by machinedeployment/web")
}

func TestCommandsKeepToTheBudgetUnlessForced(t *testing.T) {
	c := running(t, bundle, deployment("replicas: 3, strategy: {rollingUpdate: {maxUnavailable: 1}},", "a", "config: {bundle: site, drainFirst: true},"))
	m := c.machines()
	c.says(c.act(m[0], v1.ActionStandby, v1.ActionRequest{}), "")
	c.says(c.act(m[1], v1.ActionStandby, v1.ActionRequest{}), "has 2 available, and must keep 2")
	c.says(c.act(m[1], v1.ActionConverge, v1.ActionRequest{}), "")
	if ordered := state.Machines.Get(c.d, m[1].Name).Status; ordered.Converge == nil || ordered.Update != nil {
		t.Errorf("it does not wait for the gate: %+v", ordered)
	}
	c.says(c.act(m[1], v1.ActionStandby, v1.ActionRequest{Force: true}), "")
}

func TestAReleaseLowersReplicasOnlyForOneOfThem(t *testing.T) {
	c := running(t, deployment("replicas: 3,", "a", ""))
	failed := new(*c.machines()[0])
	failed.Status.Failure = &v1.Failure{}
	state.Machines.Put(c.d, failed)
	c.settle()
	c.says(c.act(failed, v1.ActionRelease, v1.ActionRequest{}), "")
	c.hasReplicas(3)
	working := slices.DeleteFunc(c.machines(), func(m *v1.Machine) bool { return !lifecycle.Active(m) })
	c.says(c.act(working[0], v1.ActionRelease, v1.ActionRequest{}), "")
	c.hasReplicas(2)
}

func TestUndoGoesToARevisionThatCompleted(t *testing.T) {
	c := running(t, deployment("", "good", ""))
	c.accepts(deployment("", "bad", ""))
	c.accepts(deployment("", "worse", ""))
	c.says(c.act(c.owner(), v1.ActionUndo, v1.ActionRequest{}), "")
	if got := c.owner().SetSpec().Template.Spec.ProviderSpec.Value.Image; got != "good" {
		t.Errorf("undo went to %s", got)
	}
	c.says(c.act(c.owner(), v1.ActionUndo, v1.ActionRequest{}), "no earlier revision that completed")
	c.says(c.act(c.owner(), v1.ActionUndo, v1.ActionRequest{ToRevision: 2}), "")
}
