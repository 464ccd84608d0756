package admit

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/linode/preflight"
	"github.com/skein-fleet/skein/controld/internal/model/price"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Purchase is a kind of instance that a request would start to buy, or would
// attach to something new.
type Purchase struct {
	Item  int
	Value *v1.Linode
	// Path is where the item describes it, and RegionPath where it names its region.
	Path, RegionPath *field.Path
	// Running is set if the instances stay, and is how they were described before.
	Running *v1.Linode
}

// Purchases lists what a request changes about the instances to be made. What
// already runs is not judged again, so a retired image blocks no scale-down.
func Purchases(before, after state.Reader, out Outcome) (purchases []Purchase) {
	classPath := specPath.Child("providerSpec", "value")
	for i, o := range out.After {
		if class, ok := o.(*v1.MachineClass); ok && out.Items[i].Action != v1.Unchanged {
			purchases = append(purchases, Purchase{Item: i, Value: Alone(class), Path: classPath, RegionPath: classPath.Child("region")})
		}
	}
	for j, owner := range out.Owners {
		old := Targets(before, owner.Ref)
		for k, target := range Targets(after, owner.Ref) {
			p := Purchase{Item: out.Sources[j], Value: target.Value(), Path: valuePath, RegionPath: valuePath.Child("region")}
			if i := slices.IndexFunc(old, func(t revision.Target) bool { return t.Hashes.Instance == target.Hashes.Instance }); i >= 0 {
				if p.Running = old[i].Value(); same(preflight.Ask(p.Running), preflight.Ask(p.Value)) && same(p.Running.FallbackTypes, p.Value.FallbackTypes) {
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

// Alone returns what can be judged of a class without its users. With
// overrides, its network depends on their regions.
func Alone(class *v1.MachineClass) *v1.Linode {
	v := *class.Spec.ProviderSpec.Value
	if len(v.Regions) > 0 {
		v.NodeBalancers, v.VPC = nil, nil
	}
	return &v
}

// Question is what Linode must be asked before CheckPurchases.
func Question(purchases []Purchase) *cloud.Question {
	var values []*v1.Linode
	for _, p := range purchases {
		values = append(values, p.Value)
	}
	return preflight.Ask(values...)
}

// maxWarnings keeps the headers of the answer to a huge request small.
const maxWarnings = 20

// CheckPurchases refuses what cannot work, and warns of what could not be checked.
func CheckPurchases(purchases []Purchase, facts preflight.Facts) (mistakes Mistakes, warnings []string) {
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

// NoteAccount adds to a plan what its manifests do not show. Catalog may be nil.
func NoteAccount(plan *v1.Plan, after state.Reader, catalog *cloud.Catalog, account cloud.Account) {
	for i := range plan.Owners {
		p := &plan.Owners[i]
		note := func(text string) {
			if text != "" && !slices.Contains(p.Notes, text) {
				p.Notes = append(p.Notes, text)
			}
		}
		for _, target := range Targets(after, p.Ref) {
			v := target.Value()
			if p.Create+len(p.Replace) > 0 {
				note(preflight.DefaultFirewall(v, account))
			}
			if p.MonthlyCostAfter == nil {
				continue
			}
			if charge := catalog.Types[v.Type].Instance.At(v.Region); charge.Uncapped() {
				note(fmt.Sprintf("%s has only an hourly price, so its month is an estimate: %d hours at $%g, with no cap", v.Type, cloud.HoursInMonth, charge.Hourly))
			}
			if catalog.ForcedBackups && !revision.IsSet(v.BackupsEnabled) {
				note("the cost includes backups, which the account adds to every instance")
			}
		}
	}
}

// MonthlyCost prices machines, and is nil if the catalog lacks one's type.
func MonthlyCost(machines []*v1.Machine, catalog *cloud.Catalog) *float64 {
	if catalog == nil {
		return nil
	}
	total := 0.0
	for _, m := range machines {
		each, ok := price.Machine(catalog, m)
		if !ok {
			return nil
		}
		total += each
	}
	return new(float64(int(total*100+0.5)) / 100)
}
