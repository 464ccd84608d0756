package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Cluster API sizes sets and lets each choose its victims. Skein decides about
// machines, so a case's sets become machines, and the answer is read back from them.
type referenceCase struct {
	Kind, Name string
	Input      struct {
		Replicas                               int32
		MaxSurge, MaxUnavailable, MaxUnhealthy *intstr.IntOrString
		New                                    referenceSet
		Old                                    []referenceSet
		Sets                                   []int
		PreviousMax                            int32
		Order                                  v1.DeletePolicy
		Count, Unhealthy                       int
		Domains                                []string
		Machines                               json.RawMessage
	}
	Expect struct {
		Error, Allowed     bool
		Surge, Unavailable int
		New                int
		Old, Sets          []int
		Delete, AnyOf      []string
	}
}

type referenceSet struct{ Spec, Actual, Available int }

type referenceMachine struct {
	Name, Domain       string
	AgeSeconds         int
	Flags              []string
	UpToDate, Eligible bool
}

const (
	knowsVictims = "Skein knows which machine it removes, so it takes an unavailable one at once, and needs no stall breaker that could breach maxUnavailable"
	oneStep      = "there is no set controller to wait for, so what takes Cluster API two passes takes one"
	safeGrowth   = "a paused rollout grows with the revision that is known to work, and shrinks the old one first"
	noRange      = "there is no unhealthyInRange"
	byShare      = "a domain has a fixed share of the replicas, and domains roll in their listed order"
)

// differences are the cases where Skein answers otherwise on purpose, with its answer.
var differences = map[string]struct{ got, why string }{
	"zero percent twice is accepted and allows one unavailable": {"refused: true", "whoever writes 0% twice does not expect a machine to be unavailable"},
	"partly available set is not cut at the floor":              {"[2]", knowsVictims},
	"mixed sets stop at the floor":                              {"[1 0 1]", knowsVictims},
	"room remains beyond a cut under way":                       {"[1]", "the machine that is leaving is known, and three available ones stay"},
	"old set gives up a deleted machine first":                  {"[2] 1", oneStep},
	"growth is shared by size":                                  {"[8 2]", safeGrowth},
	"shrinkage is shared by size":                               {"[1 4]", safeGrowth},
	"odd extra goes to the newer of equal sets":                 {"[3 3]", safeGrowth},
	"every tier in sequence":                                    {"[e b a c d]", "there is no mark, since `skein delete` and `replace` name a machine; one that moves in place still serves"},
	"unknown health ranks as healthy":                           {"[a]", "one that is not known to be Ready goes first, and still must drain"},
	"age is ignored among unhealthy machines":                   {"[b a]", "deletePolicy also orders those that are not ready"},
	"total count breaks a tie":                                  {"a", byShare},
	"most eligible machines wins over most machines":            {"a", byShare},
	"larger domain breaks a tie":                                {"a", byShare},
	"range overrides the maximum":                               {"false", noRange},
	"below the range blocks":                                    {"true", noRange},
}

func TestClusterAPIRolloutCases(t *testing.T) {
	dir := os.Getenv("SKEIN_REFERENCE_DIR")
	if dir == "" {
		t.Skip("SKEIN_REFERENCE_DIR is not set")
	}
	data, err := os.ReadFile(filepath.Join(dir, "rollout-cases.json"))
	if err != nil {
		t.Fatal(err)
	}
	var file struct{ Cases []referenceCase }
	if err := json.Unmarshal(data, &file); err != nil || len(file.Cases) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, c := range file.Cases {
		t.Run(c.Name, func(t *testing.T) {
			got, want := c.run(t)
			if difference, listed := differences[c.Name]; listed && (got == want || got != difference.got) {
				t.Errorf("got %s; it is listed as %s rather than %s, because %s", got, difference.got, want, difference.why)
			} else if !listed && got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func (c referenceCase) run(t *testing.T) (got, want string) {
	switch c.Kind {
	case "limits":
		owner := c.deployment(t).owner()
		if len(kinds.Validate(owner)) > 0 || c.Expect.Error {
			return fmt.Sprint("refused: ", len(kinds.Validate(owner)) > 0), fmt.Sprint("refused: ", c.Expect.Error)
		}
		return fmt.Sprint(roster.BudgetOf(owner)), fmt.Sprint(roster.Budget{Surge: c.Expect.Surge, Unavailable: c.Expect.Unavailable})
	case "scaleUp", "scaleDown", "rollingPass", "onDeletePass":
		return c.rollingPass(t)
	case "pausedScale":
		return c.pausedScale(t)
	case "deleteOrder":
		return c.deleteOrder(t)
	case "domainForCreate", "domainForDelete":
		return c.domainChoice(t)
	case "remediationGate":
		return c.remediationGate(t)
	}
	t.Fatalf("unknown kind %s", c.Kind)
	return "", ""
}

func (c referenceCase) deployment(t *testing.T) *fixture {
	return newFixture(t, v1.KindMachineDeployment, func(o v1.Owner) {
		spec := o.RolloutSpec()
		spec.Replicas, spec.DeletePolicy = &c.Input.Replicas, c.Input.Order
		spec.Strategy.RollingUpdate = v1.RollingUpdate{MaxSurge: c.Input.MaxSurge, MaxUnavailable: c.Input.MaxUnavailable}
		// Cluster API's default never stops replacement. Skein's own is 40%.
		spec.Health.MaxUnhealthy = cmp.Or(c.Input.MaxUnhealthy, new(intstr.FromString("100%")))
		if c.Kind == "onDeletePass" {
			spec.Strategy.Type = v1.StrategyOnDelete
		}
	})
}

func (c referenceCase) rollingPass(t *testing.T) (got, want string) {
	x := c.deployment(t)
	for i, set := range append(slices.Clone(c.Input.Old), c.Input.New) {
		x.revise(fmt.Sprint("image", i))
		for n := range max(set.Spec, set.Actual) {
			switch {
			case n >= set.Spec:
				x.add("", leaving)
			case n >= set.Actual:
				x.add("", uncreated)
			case n >= set.Available:
				x.add("", unready)
			default:
				x.add("")
			}
		}
	}
	x.plan()
	old, updated := []int{}, x.size(fmt.Sprint("image", len(c.Input.Old)))
	for i := range c.Input.Old {
		old = append(old, x.size(fmt.Sprint("image", i)))
	}
	switch c.Kind {
	case "scaleUp":
		return fmt.Sprint(updated), fmt.Sprint(c.Expect.New)
	case "scaleDown":
		return fmt.Sprint(old), fmt.Sprint(c.Expect.Old)
	}
	return fmt.Sprint(old, updated), fmt.Sprint(c.Expect.Old, c.Expect.New)
}

func (c referenceCase) pausedScale(t *testing.T) (got, want string) {
	replicas := c.Input.Replicas
	c.Input.Replicas = c.Input.PreviousMax - c.Input.MaxSurge.IntVal
	x := c.deployment(t)
	for i, size := range c.Input.Sets {
		x.revise(fmt.Sprint("image", i))
		for range size {
			x.add("")
		}
	}
	x.edit(func(o v1.Owner) { o.RolloutSpec().Paused = new(true) })
	x.plan()
	x.edit(func(o v1.Owner) { o.SetSpec().Replicas = &replicas })
	x.plan()
	return fmt.Sprint([]int{x.size("image0"), x.size("image1")}), fmt.Sprint(c.Expect.Sets)
}

func (c referenceCase) machines(t *testing.T) (machines []referenceMachine) {
	if err := json.Unmarshal(c.Input.Machines, &machines); err != nil {
		t.Fatal(err)
	}
	return machines
}

func (c referenceCase) deleteOrder(t *testing.T) (got, want string) {
	machines := c.machines(t)
	c.Input.Replicas = int32(max(0, len(machines)-c.Input.Count))
	x, order := c.deployment(t), []string{}
	for _, given := range machines {
		x.add("", func(m *v1.Machine) {
			m.Name, m.CreationTimestamp = given.Name, metav1.NewTime(x.world.Now.Add(-time.Duration(given.AgeSeconds)*time.Second))
			m.Status.Instance.ID = 1
			switch cmp.Or(given.Flags...) {
			case "deleting":
				leaving(m)
				order = append(order, m.Name)
			case "unhealthy", "healthUnknown":
				unready(m)
			case "neverJoined":
				neverStarted(m)
			case "updating":
				m.Status.Update = &v1.UpdateStatus{}
			}
		})
	}
	_, removed := x.plan()
	for _, m := range removed {
		order = append(order, m.Name)
	}
	return fmt.Sprint(order), fmt.Sprint(c.Expect.Delete)
}

// domainChoice gives a pool one replica more, or fewer, than it has machines to keep.
func (c referenceCase) domainChoice(t *testing.T) (got, want string) {
	creating, machines := c.Kind == "domainForCreate", c.machines(t)
	if len(c.Input.Domains) == 0 {
		x := newFixture(t, v1.KindMachinePool, func(o v1.Owner) { o.SetSpec().Replicas = new(int32(1)) })
		return fmt.Sprint("refused: ", len(kinds.Validate(x.owner())) > 0), "refused: true"
	}
	outdated := func(m referenceMachine) bool { return creating && !m.UpToDate || m.Eligible }
	x := newFixture(t, v1.KindMachinePool, func(o v1.Owner) {
		pool := o.(*v1.MachinePool)
		pool.Spec.Replicas, pool.Spec.FailureDomains = new(int32(len(machines)-1)), c.Input.Domains
		if creating {
			*pool.Spec.Replicas += 2
		}
	})
	for _, old := range []bool{true, false} {
		for _, given := range machines {
			if outdated(given) == old {
				x.add(given.Domain, func(m *v1.Machine) { m.Spec.Protected = !creating && !given.Eligible })
			}
		}
		if old {
			x.revise("second")
		}
	}
	created, chosen := x.plan()
	if creating {
		chosen = created
	}
	if got, want = "none", cmp.Or(append(c.Expect.AnyOf, "none")...); len(chosen) > 0 {
		got = chosen[0].Spec.FailureDomain
	}
	if slices.Contains(c.Expect.AnyOf, got) {
		want = got
	}
	return got, want
}

func (c referenceCase) remediationGate(t *testing.T) (got, want string) {
	if err := json.Unmarshal(c.Input.Machines, &c.Input.Replicas); err != nil {
		t.Fatal(err)
	}
	x := c.deployment(t)
	for i := range int(c.Input.Replicas) {
		if i < c.Input.Unhealthy {
			x.add("", unready)
		} else {
			x.add("")
		}
	}
	x.plan()
	return fmt.Sprint(!lifecycle.IsTrue(x.owner().OwnerStatus().Conditions, v1.ConditionReplacementStopped)), fmt.Sprint(c.Expect.Allowed)
}
