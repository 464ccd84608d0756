package validation

import (
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	maxWeight          = 1000
	maxMinReadySeconds = 7 * 24 * 3600
)

var percentPattern = regexp.MustCompile(`^([0-9]{1,3})%$`)

// Owner checks the spec of a pool, deployment or set.
func (r *Report) Owner(at *field.Path, o v1.Owner) {
	spec := o.SetSpec()
	if spec.Replicas != nil {
		r.Between(at.Child("replicas"), int(*spec.Replicas), 0, maxReplicas)
	}
	r.Between(at.Child("minReadySeconds"), int(spec.MinReadySeconds), 0, maxMinReadySeconds)
	OneOf(r, at.Child("deletePolicy"), spec.DeletePolicy, v1.DeleteOldest, v1.DeleteNewest, v1.DeleteRandom)
	r.health(at.Child("health"), &spec.Health)
	r.upkeep(at.Child("upkeep"), spec.Upkeep)

	template := &spec.Template.Spec
	templateAt := at.Child("template", "spec")
	if rollout := o.RolloutSpec(); rollout != nil {
		r.slots(at, rollout)
		r.autoscale(at, rollout)
		r.rollout(at, rollout)
		r.preparation(at, o.GetName(), rollout)
	}

	var regions []string
	if pool, ok := o.(*v1.MachinePool); ok {
		regions = r.domains(at, &pool.Spec)
		if template.FailureDomain != "" {
			r.Forbidden(templateAt.Child("failureDomain"), "a pool places its machines itself; list the region in spec.failureDomains")
		}
	} else if template.FailureDomain != "" {
		regions = []string{template.FailureDomain}
		r.region(templateAt.Child("failureDomain"), template.FailureDomain)
	}
	r.template(at.Child("template"), &spec.Template)
	if _, isPool := o.(*v1.MachinePool); template.ProviderSpec.Value != nil && (!isPool || len(regions) > 0) {
		r.resolved(templateAt.Child("providerSpec", "value"), template.ProviderSpec.Value, regions)
	}
}

func (r *Report) health(at *field.Path, h *v1.Health) {
	OneOf(r, at.Child("action"), h.Action, v1.HealthReplace, v1.HealthReport)
	r.Positive(at.Child("startupTimeout"), h.StartupTimeout)
	r.Positive(at.Child("replaceAfter"), h.ReplaceAfter)
	r.budget(at.Child("maxUnhealthy"), h.MaxUnhealthy, 100)
	r.Between(at.Child("keepFailed", "count"), int(h.KeepFailed.Count), 0, maxReplicas)
	r.Positive(at.Child("keepFailed", "for"), h.KeepFailed.For)
}

func (r *Report) rollout(at *field.Path, spec *v1.MachineDeploymentSpec) {
	r.Positive(at.Child("progressDeadline"), spec.ProgressDeadline)
	at = at.Child("strategy")
	OneOf(r, at.Child("type"), spec.Strategy.Type, v1.StrategyRollingUpdate, v1.StrategyOnDelete)
	r.Between(at.Child("canary"), int(spec.Strategy.Canary), 0, maxReplicas)
	if soak := spec.Strategy.Soak; soak != nil {
		r.notNegative(at.Child("soak"), *soak)
	}
	r.analysis(at, &spec.Strategy)
	at = at.Child("rollingUpdate")
	noSurge := r.budget(at.Child("maxSurge"), spec.Strategy.RollingUpdate.MaxSurge, 999)
	noUnavailable := r.budget(at.Child("maxUnavailable"), spec.Strategy.RollingUpdate.MaxUnavailable, 100)
	if noSurge && noUnavailable {
		r.Invalid(at.Child("maxUnavailable"), "maxSurge and maxUnavailable are both 0, so no machine could ever be replaced; raise one")
	}
}

// budget checks a number or percentage, and reports whether it is a valid zero.
func (r *Report) budget(at *field.Path, b *intstr.IntOrString, maxPercent int) (zero bool) {
	if b == nil {
		return false
	}
	if b.Type == intstr.Int {
		r.Between(at, int(b.IntVal), 0, maxReplicas)
		return b.IntVal == 0
	}
	if match := percentPattern.FindStringSubmatch(b.StrVal); match != nil {
		if percent, _ := strconv.Atoi(match[1]); percent <= maxPercent {
			return percent == 0
		}
	}
	r.Invalid(at, "%s must be a number without quotes, or a whole percentage from 0%% to %d%%", quote(b.StrVal), maxPercent)
	return false
}

// domains checks a pool's failure domains and returns the distinct ones.
func (r *Report) domains(at *field.Path, spec *v1.MachinePoolSpec) []string {
	if len(spec.FailureDomains) == 0 {
		r.Required(at.Child("failureDomains"), "list at least one region, such as [us-ord, us-iad]")
	}
	if r.TooMany(at.Child("failureDomains"), len(spec.FailureDomains), maxListed) {
		return nil
	}
	var regions []string
	for i, domain := range spec.FailureDomains {
		at := at.Child("failureDomains").Index(i)
		if slices.Contains(regions, domain) {
			r.Invalid(at, "%s is listed twice; use weights to give it a larger share", quote(domain))
			continue
		}
		r.region(at, domain)
		regions = append(regions, domain)
	}
	for _, domain := range AtMost(r, at.Child("weights"), sortedKeys(spec.Weights), maxListed) {
		at := at.Child("weights").Key(domain)
		if !slices.Contains(regions, domain) {
			r.Invalid(at, "%s is not in spec.failureDomains%s", quote(domain), text.Suggest(domain, regions))
		}
		r.Between(at, int(spec.Weights[domain]), 1, maxWeight)
	}
	return regions
}
