package admit

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/revision"
	"github.com/skein-fleet/skein/controld/internal/state"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Purchase is a kind of instance that a request would start to buy.
type Purchase struct {
	Item  int
	Value *v1.Linode
	// Path is where the item describes it, and RegionPath where it names its region.
	Path, RegionPath *field.Path
}

// Purchases lists what a request changes about the instances to be made. What
// already runs is not judged again, so a retired image blocks no scale-down.
func Purchases(before, after state.Reader, out Outcome) (purchases []Purchase) {
	classPath := specPath.Child("providerSpec", "value")
	for i, o := range out.After {
		if class, ok := o.(*v1.MachineClass); ok && out.Items[i].Action != v1.Unchanged {
			purchases = append(purchases, Purchase{i, class.Spec.ProviderSpec.Value, classPath, classPath.Child("region")})
		}
	}
	for j, owner := range out.Owners {
		old := Targets(before, owner.Ref)
		for k, target := range Targets(after, owner.Ref) {
			if slices.ContainsFunc(old, func(t revision.Target) bool { return t.Hashes.Instance == target.Hashes.Instance }) {
				continue
			}
			p := Purchase{out.Sources[j], target.Value(), ValuePath, ValuePath.Child("region")}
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

// CheckCatalog refuses what Linode does not offer, or what could never enrol.
func CheckCatalog(purchases []Purchase, catalog *cloud.Catalog) (mistakes Mistakes) {
	for _, p := range purchases {
		v := p.Value
		errs := []*field.Error{
			offered(p.RegionPath, "region", v.Region, catalog.Regions),
			offered(p.Path.Child("type"), "type", v.Type, catalog.Types),
			offered(p.Path.Child("image"), "image", v.Image, catalog.Images),
		}
		if region, ok := catalog.Regions[v.Region]; ok && !region.Can(cloud.CanMetadata) {
			errs = append(errs, field.Invalid(p.RegionPath, v.Region, "region "+v.Region+" has no Metadata service, so the agent could not enrol; choose another"))
		}
		if image, ok := catalog.Images[v.Image]; ok && !image.CloudInit {
			errs = append(errs, field.Invalid(p.Path.Child("image"), v.Image, "image "+v.Image+" has no cloud-init, so the agent could not enrol; choose one that has, such as linode/debian12"))
		}
		for _, err := range errs {
			if err != nil && !slices.ContainsFunc(mistakes, func(m Mistake) bool { return m.Err.Detail == err.Detail }) {
				mistakes.Add(p.Item, err)
			}
		}
	}
	return mistakes
}

func offered[T any](path *field.Path, what, id string, offers map[string]T) *field.Error {
	if _, ok := offers[id]; ok || id == "" {
		return nil
	}
	advice := fmt.Sprintf("see `linode-cli` or the Cloud Manager for the %ss that your account can use", what)
	if nearest := text.Nearest(id, slices.Sorted(maps.Keys(offers))); nearest != "" {
		advice = "did you mean " + nearest + "?"
	}
	return field.Invalid(path, id, fmt.Sprintf("Linode has no %s %q; %s", what, id, advice))
}

// MonthlyCost prices machines, and is nil if the catalog lacks one's type.
func MonthlyCost(machines []*v1.Machine, catalog *cloud.Catalog) *float64 {
	if catalog == nil {
		return nil
	}
	total := 0.0
	for _, m := range machines {
		v := m.Spec.ProviderSpec.Value
		price, ok := catalog.Types[v.Type]
		if !ok {
			return nil
		}
		if total += price.Instance.In(v.Region); revision.IsSet(v.BackupsEnabled) {
			total += price.Backups.In(v.Region)
		}
	}
	return new(float64(int(total*100+0.5)) / 100)
}
