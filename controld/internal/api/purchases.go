package api

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/linode/preflight"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// purchase is a kind of instance that a request would start to buy, or would
// attach to something new.
type purchase struct {
	Item  int
	Value *v1.Linode
	// Path is where the item describes it, and RegionPath where it names its region.
	Path, RegionPath *field.Path
	// Running is set if the instances stay, and is how they were described before.
	Running *v1.Linode
}

// purchasesOf lists what a request changes about the instances to be made. What
// already runs is not judged again, so a retired image blocks no scale-down.
func purchasesOf(before, after state.Reader, out admit.Outcome) (purchases []purchase) {
	specPath := field.NewPath("spec")
	templatePath := specPath.Child("template", "spec")
	valuePath := templatePath.Child("providerSpec", "value")
	classPath := specPath.Child("providerSpec", "value")
	for i, o := range out.After {
		if class, ok := o.(*v1.MachineClass); ok && out.Items[i].Action != v1.Unchanged {
			purchases = append(purchases, purchase{Item: i, Value: classAlone(class), Path: classPath, RegionPath: classPath.Child("region")})
		}
	}
	for j, owner := range out.Owners {
		old := admit.Targets(before, owner.Ref)
		for k, target := range admit.Targets(after, owner.Ref) {
			p := purchase{Item: out.Sources[j], Value: target.Value(), Path: valuePath, RegionPath: valuePath.Child("region")}
			if i := slices.IndexFunc(old, func(t revision.Target) bool { return t.Hashes.Instance == target.Hashes.Instance }); i >= 0 {
				if p.Running = old[i].Value(); equality.Semantic.DeepEqual(preflight.Ask(p.Running), preflight.Ask(p.Value)) && equality.Semantic.DeepEqual(p.Running.FallbackTypes, p.Value.FallbackTypes) {
					continue
				}
			}
			switch {
			case out.Items[p.Item].Kind == v1.KindMachineClass:
				p.Path, p.RegionPath = classPath, classPath.Child("region")
			case owner.Kind == v1.KindMachinePool:
				p.RegionPath = specPath.Child("failureDomains").Index(k)
			case state.OwnerOf(after, owner.Ref).SetSpec().Template.Spec.FailureDomain != "":
				p.RegionPath = templatePath.Child("failureDomain")
			}
			purchases = append(purchases, p)
		}
	}
	return purchases
}

// classAlone returns what can be judged of a class without its users. With
// overrides, its network depends on their regions.
func classAlone(class *v1.MachineClass) *v1.Linode {
	v := *class.Spec.ProviderSpec.Value
	if len(v.Regions) > 0 {
		v.NodeBalancers, v.VPC = nil, nil
	}
	return &v
}

// maxWarnings keeps the headers of the answer to a huge request small.
const maxWarnings = 20

// checkPurchases refuses what cannot work, and warns of what could not be checked.
func checkPurchases(purchases []purchase, facts preflight.Facts) (mistakes refuse.Mistakes, warnings []string) {
	said := map[string]bool{}
	warn := func(message string) {
		if !said[message] && len(warnings) < maxWarnings {
			said[message], warnings = true, append(warnings, message)
		}
	}
	for _, p := range purchases {
		var former []preflight.Finding
		if p.Running != nil {
			former = preflight.Judge(p.Running, facts)
		}
		for _, f := range preflight.Judge(p.Value, facts) {
			path := p.Path.Child(f.Field)
			if f.Field == "region" {
				path = p.RegionPath
			}
			switch {
			case f.Result == v1.FindingPassed, said[f.Sentence()]:
			case f.Result != v1.FindingFailed, slices.ContainsFunc(former, func(old preflight.Finding) bool { return old.Message == f.Message }):
				warn(f.Sentence())
			default:
				said[f.Sentence()] = true
				mistakes.Add(p.Item, field.Invalid(path, field.OmitValueType{}, f.Sentence()))
			}
		}
		for _, scope := range preflight.Scopes(p.Value) {
			if facts.Survey.Known() && facts.Survey.Value.Token.Scopes.Lack(scope.Name) {
				warn(fmt.Sprintf("the Linode token lacks %s, which is needed for %s; see `skein doctor`", scope.Name, scope.For))
			}
		}
	}
	return mistakes, warnings
}
