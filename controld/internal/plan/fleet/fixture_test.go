package fleet

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// fixture builds a fleet in any state directly, without living through it.
type fixture struct {
	testing.TB
	d     *state.Draft
	world *plan.World
	ref   v1.Ref
	// loaded makes machines for the current revision.
	loaded *pass
}

func newFixture(t testing.TB, kind string, edit func(v1.Owner)) *fixture {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	x := &fixture{TB: t, d: state.NewStore().Draft(), ref: v1.Ref{Kind: kind, Name: "web"}, world: &plan.World{
		Settings: plan.Settings{Heartbeat: 10 * time.Second, Inventory: time.Minute, MaxMachines: 1e6},
		Now:      now, TermStart: now, Rand: rand.New(rand.NewPCG(1, 2)), Seen: map[string]*plan.Seen{},
	}}
	state.Clusters.Put(x.d, &state.Cluster{ID: "0123456789ab", Level: level.Newest})
	resource, _ := v1.FindResource(kind)
	owner := resource.New().(v1.Owner)
	owner.SetName("web")
	owner.SetSpec().Template.Spec.ProviderSpec.Value = &v1.Linode{Region: "east", LinodeSettings: v1.LinodeSettings{Type: "small", Image: "first"}}
	if spec := owner.RolloutSpec(); spec != nil { // These tests are about budgets.
		spec.Strategy.Soak = new(v1.Duration)
	}
	edit(owner)
	kinds.Default(owner)
	x.save(owner, &state.History{})
	return x
}

func (x *fixture) save(owner v1.Owner, h *state.History) {
	if err := revision.Save(x.d, owner, h, "", x.world.Now); err != nil {
		x.Fatal(err)
	}
	x.loaded = load(x.d, x.world, owner)
}

func (x *fixture) owner() v1.Owner { return state.OwnerOf(x.d, x.ref) }

func (x *fixture) edit(change func(v1.Owner)) {
	owner := state.CopyOwner(x.owner())
	change(owner)
	x.save(owner, new(*state.HistoryOf(x.d, x.ref)))
}

// revise starts a new revision. Machines added from now on run it.
func (x *fixture) revise(image string) {
	x.edit(func(o v1.Owner) {
		provider := &o.SetSpec().Template.Spec.ProviderSpec
		provider.Value = new(*provider.Value)
		provider.Value.Image = image
	})
}

// add stores a machine that is available and, unless edited, newer than the last.
func (x *fixture) add(region string, edits ...func(*v1.Machine)) *v1.Machine {
	domain := x.loaded.r.Domain(region)
	m := x.loaded.owned.NewMachine(domain, domain.Target, 0)
	x.world.Machines++
	m.CreationTimestamp = metav1.NewTime(x.world.Now.Add(time.Duration(x.world.Machines-1e6) * time.Second))
	m.Status.Instance.ID, m.Status.Instance.FoundAt = x.world.Machines, plan.Stamp(x.world.Now)
	m.Status.StartedAt, m.Status.ReadySince, m.Status.Agent = plan.Stamp(x.world.Now), plan.Stamp(x.world.Now), &v1.AgentStatus{}
	for _, edit := range edits {
		edit(m)
	}
	if m.Status.ReadySince != nil {
		x.world.Seen[string(m.UID)] = &plan.Seen{HeardAt: x.world.Now, Report: &agentproto.Report{Ready: true}}
	}
	state.Machines.Put(x.d, m)
	return m
}

func unready(m *v1.Machine) { m.Status.ReadySince = nil }

func neverStarted(m *v1.Machine) {
	m.Status.ReadySince, m.Status.StartedAt, m.Status.Agent = nil, nil, nil
}

func uncreated(m *v1.Machine) {
	neverStarted(m)
	m.Status.Instance.ID, m.Status.Instance.FoundAt = 0, nil
}

func leaving(m *v1.Machine) {
	*m = *lifecycle.MarkForRemoval(m, v1.Removal{Reason: string(reason.Rollout)}, m.CreationTimestamp.Time)
}

// plan runs one pass, and returns the machines that it made and those that it chose to remove, in order.
func (x *fixture) plan() (created, removed []*v1.Machine) {
	from := len(x.d.Changes())
	Plan(x.d, x.world, x.ref)
	for _, c := range x.d.Changes()[from:] {
		if m, ok := c.New.(*v1.Machine); ok && c.Old == nil {
			created = append(created, m)
		} else if ok && m.Status.Removal != nil && c.Old.(*v1.Machine).Status.Removal == nil {
			removed = append(removed, m)
		}
	}
	return created, removed
}

// size counts the machines of an image that are staying.
func (x *fixture) size(image string) (n int) {
	for _, m := range state.Machines.List(x.d) {
		if m.Status.Removal == nil && lifecycle.Provider(m).Image == image {
			n++
		}
	}
	return n
}

// reload makes the records as a server holds them: decoded, not made by a planner.
func (x *fixture) reload() {
	store := state.NewStore()
	var saved bytes.Buffer
	err := errors.Join(store.Apply(1, x.d.Entry()), store.View().Save(&saved))
	if err == nil {
		store, err = state.Load(&saved)
	}
	if err != nil {
		x.Fatal(err)
	}
	x.d = store.Draft()
}

func BenchmarkPlanningTenThousandMachines(b *testing.B) {
	x := newFixture(b, v1.KindMachineDeployment, func(o v1.Owner) { o.SetSpec().Replicas = new(int32(10000)) })
	for range 10000 {
		x.add("")
	}
	x.plan()
	x.reload()
	for _, name := range []string{"settled", "rolling"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Plan(x.d.Fork(), x.world, x.ref)
			}
		})
		x.revise("second") // A surge machine is up, so each pass must choose a victim from all the rest.
		x.add("")
	}
}
