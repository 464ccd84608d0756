// Package admit turns an operator's request into writes on a draft, or into a
// refusal that says what to do instead. It holds every rule that needs the live
// state, and does no I/O.
package admit

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Env is what a request is judged in, beside the state.
type Env struct {
	plan.Settings
	Now  time.Time
	Rand *rand.Rand
	// DryRun excuses bundles that have not been uploaded.
	DryRun bool
	// World is what the leader has observed. It is nil for a trial, which goes by the stored records alone.
	World *plan.World
	// Digests are the registries' answers. An apply that lacks one ends with Unresolved.
	Digests map[FleetImage]string
}

// Mode says how written objects combine with live ones.
type Mode int

const (
	// Declare is for manifests: annotations are merged, so that hooks survive, and
	// naming a class, bundle or Secret ends any pin that an undo left on it.
	Declare Mode = iota
	// Edit is for a whole object that was read, changed and sent back.
	Edit
)

// Read decodes, defaults and validates one object.
func Read(data []byte) (v1.Object, []string, field.ErrorList) {
	o, warnings, errs := kinds.Read(data)
	if o != nil && len(o.GetOwnerReferences()) > 0 {
		// Skein wrote its spec, and Apply makes sure that it stays as it is.
		errs = errs.Filter(func(err error) bool {
			e := err.(*field.Error) //nolint:errorlint // The list holds nothing else.
			return strings.HasSuffix(e.Field, ".config.resolved") || strings.HasSuffix(e.Field, ".app.digest")
		})
	}
	return o, warnings, errs
}

// Outcome is what Apply did.
type Outcome struct {
	v1.ApplyResult
	// Before and After have each item's live object. Before is nil for a new one.
	Before, After []v1.Object
	// Sources gives, for each of Owners, the item that touched it.
	Sources []int
	// Warnings are for the operator, whether they plan or apply.
	Warnings []string
	// Rewritten lists the files that get a new value outside any turn.
	Rewritten []Rewritten
}

func (o *Outcome) warn(warning string) {
	if !slices.Contains(o.Warnings, warning) {
		o.Warnings = append(o.Warnings, warning)
	}
}

type application struct {
	Env
	Outcome
	d    *state.Draft
	mode Mode
	errs refuse.Mistakes
	// itemAt and ownerAt have the positions in Items and in Owners.
	itemAt, ownerAt map[v1.Ref]int
	// images has the digests that fleets are to be saved with.
	images     map[v1.Ref]*state.Pin[string]
	unresolved Unresolved
}

// Apply writes objects that Read accepted, all or none. It does not change them.
func Apply(d *state.Draft, env Env, objects []v1.Object, mode Mode) (Outcome, error) {
	a := &application{Env: env, d: d, mode: mode, itemAt: make(map[v1.Ref]int, len(objects)), ownerAt: map[v1.Ref]int{}, images: map[v1.Ref]*state.Pin[string]{}}
	a.Items, a.Before, a.After = make([]v1.Applied, len(objects)), make([]v1.Object, len(objects)), make([]v1.Object, len(objects))
	before := d.Fork()
	for i, o := range objects {
		ref := v1.RefOf(o)
		if _, seen := a.itemAt[ref]; seen {
			a.errs.Add(i, field.Invalid(namePath, ref.Name, ref.String()+" appears twice; keep one"))
		}
		a.itemAt[ref], a.Items[i].Ref, a.Before[i] = i, ref, state.Objects(ref.Kind).Get(d, ref.Name)
	}
	// What templates refer to goes first, so that the order of documents does not matter.
	for _, owners := range []bool{false, true} {
		for i, o := range objects {
			if _, isOwner := o.(v1.Owner); isOwner == owners {
				KindOf(a.Items[i].Kind).write(a, i, o)
			}
		}
	}
	for i, o := range objects {
		a.checkUses(i, o)
		if check := KindOf(a.Items[i].Kind).check; check != nil {
			check(a, i, o)
		}
	}
	for _, resource := range v1.Resources() {
		if recheck := KindOf(resource.Kind).recheck; recheck != nil {
			recheck(a)
		}
	}
	a.users()
	a.checkRoom(before)
	if len(a.errs) > 0 {
		return a.Outcome, a.errs
	} else if len(a.unresolved) > 0 {
		return a.Outcome, a.unresolved
	}
	a.endRollbacks(before)
	for i, item := range a.Items {
		a.After[i] = state.Objects(item.Kind).Get(d, item.Name)
	}
	a.warnOfFailures(before)
	return a.Outcome, nil
}

// checkRoom refuses a request that takes the cluster past maxMachines, or further past it.
func (a *application) checkRoom(before state.Reader) {
	growth := 0
	for _, owner := range a.Owners {
		growth += replicasWanted(state.OwnerOf(a.d, owner.Ref)) - replicasWanted(state.OwnerOf(before, owner.Ref))
	}
	if growth <= 0 {
		return
	}
	if total := replicasWanted(state.Fleets(a.d)...); total > a.MaxMachines {
		full := fmt.Sprintf("the cluster would hold %d machines, and maxMachines allows %d; if that is meant, raise it in each server's config", total, a.MaxMachines)
		a.errs.AddShared(a.largestGrowth(), field.Forbidden(specPath.Child("replicas"), full), full)
	}
}

// largestGrowth returns the item that adds the most machines, which is the likeliest typo.
func (a *application) largestGrowth() int {
	growth := func(i int) (n int32) {
		if owner := state.OwnerOf(a.d, a.Items[i].Ref); owner != nil {
			n = *owner.SetSpec().Replicas
		}
		if old, ok := a.Before[i].(v1.Owner); ok {
			n -= *old.SetSpec().Replicas
		}
		return n
	}
	return slices.MaxFunc(a.Sources, func(i, j int) int { return cmp.Compare(growth(i), growth(j)) })
}

func replicasWanted(fleets ...v1.Owner) (total int) {
	for _, owner := range fleets {
		if owner != nil && owner.GetDeletionTimestamp() == nil {
			total += int(*owner.SetSpec().Replicas)
		}
	}
	return total
}

var (
	namePath     = field.NewPath("metadata", "name")
	specPath     = field.NewPath("spec")
	templatePath = specPath.Child("template", "spec")
)

func (a *application) changes(i int, changed bool) {
	if changed && a.Items[i].Action == v1.Unchanged {
		a.Items[i].Action = v1.Configured
	}
}
