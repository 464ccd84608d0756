package validation

import (
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// LastApplied is where kubectl keeps a readable copy of the whole manifest.
const LastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// OrElse gives an empty field its default.
func OrElse[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}

// DefaultOwner leaves replicas and paused, which keep their live values, and a
// pool's weights, so that a patch can drop a domain.
func DefaultOwner(o v1.Owner) (warnings []string) {
	spec := o.SetSpec()
	OrElse(&spec.DeletePolicy, v1.DeleteOldest)
	OrElse(&spec.Health.Action, v1.HealthReplace)
	OrElse(&spec.Health.StartupTimeout, v1.Duration(15*time.Minute))
	OrElse(&spec.Health.ReplaceAfter, v1.Duration(5*time.Minute))
	OrElse(&spec.Health.MaxUnhealthy, new(intstr.FromString("40%")))
	OrElse(&spec.Health.KeepFailed.For, v1.Duration(4*time.Hour))
	defaultTemplate(&spec.Template.Spec)
	defaultApp(o)
	if rollout := o.RolloutSpec(); rollout != nil {
		defaultSlots(rollout)
		defaultAutoscale(rollout.Autoscale)
		OrElse(&rollout.ProgressDeadline, v1.Duration(20*time.Minute))
		OrElse(&rollout.Strategy.Type, v1.StrategyRollingUpdate)
		OrElse(&rollout.Strategy.RollingUpdate.MaxSurge, new(intstr.FromInt32(1)))
		OrElse(&rollout.Strategy.RollingUpdate.MaxUnavailable, new(intstr.FromInt32(0)))
	}
	if a := v1.AnalysisOf(o); a != nil {
		OrElse(&a.For, v1.Duration(5*time.Minute))
	}
	template := &spec.Template.Spec
	return append(DefaultProvider(o, "spec.template.spec", &template.ProviderSpec, &template.ProviderConfig), upkeepWarnings(o)...)
}

func defaultTemplate(spec *v1.TemplateSpec) {
	for i := range spec.Readiness {
		check := &spec.Readiness[i]
		OrElse(&check.Period, v1.Duration(10*time.Second))
		OrElse(&check.Timeout, v1.Duration(5*time.Second))
		OrElse(&check.FailureThreshold, 3)
		if check.HTTP != nil {
			OrElse(&check.HTTP.Path, "/")
		}
	}
	OrElse(&spec.Drain.Timeout, v1.Duration(time.Hour))
	OrElse(&spec.Drain.OnTimeout, v1.OnTimeoutDeleteIfLost)
	if spec.Config != nil {
		OrElse(&spec.Config.Timeout, v1.Duration(30*time.Minute))
		OrElse(&spec.Config.MaxParallel, 1)
		for i := range spec.Config.Secrets {
			defaultSecretFile(&spec.Config.Secrets[i])
		}
	}
}

// defaultSecretFile gives each mode one spelling, and the default none, so
// that writing it out changes no hash.
func defaultSecretFile(file *v1.SecretFile) {
	if len(file.Mode) == 3 && modePattern.MatchString(file.Mode) {
		file.Mode = "0" + file.Mode
	}
	if file.Mode == "0600" {
		file.Mode = ""
	}
}

// DefaultProvider also moves the former spelling to the present one, with a warning.
func DefaultProvider(o v1.Object, at string, spec *v1.ProviderSpec, former **v1.ProviderSpec) (warnings []string) {
	if *former != nil && *spec == (v1.ProviderSpec{}) {
		*spec, *former = **former, nil
		warnings = []string{fmt.Sprintf("%s: %s.providerConfig is the former name of providerSpec and is stored as that; rename it", v1.RefOf(o), at)}
	}
	if spec.Value != nil {
		dropEmptyLists(&spec.Value.LinodeSettings)
		defaultBalancers(spec.Value.NodeBalancers)
		for _, override := range spec.Value.Regions {
			defaultBalancers(override.NodeBalancers)
		}
	}
	return warnings
}

// dropEmptyLists is for the general settings, where an empty list overrides nothing and must change no hash.
func dropEmptyLists(s *v1.LinodeSettings) {
	for _, value := range reflect.ValueOf(s).Elem().Fields() {
		if value.Kind() == reflect.Slice && value.Len() == 0 {
			value.SetZero()
		}
	}
}

func defaultBalancers(balancers []v1.NodeBalancer) {
	for i := range balancers {
		OrElse(&balancers[i].DrainDelay, new(v1.Duration(30*time.Second)))
	}
}

// DefaultBundle leaves hieraConfig, whose default depends on the bundle's content.
func DefaultBundle(spec *v1.BundleSpec) {
	switch spec.Engine {
	case host.EnginePuppet:
		OrElse(&spec.Puppet, new(host.Puppet))
		OrElse(&spec.Puppet.Manifest, "manifests/site.pp")
		OrElse(&spec.Puppet.ModulePath, "modules")
	case host.EngineAnsible:
		OrElse(&spec.Ansible, new(host.Ansible))
		OrElse(&spec.Ansible.Playbook, "site.yml")
	}
}

// DefaultSecret moves stringData into data.
func DefaultSecret(s *v1.Secret) {
	for key, value := range s.StringData {
		if s.Data == nil {
			s.Data = map[string][]byte{}
		}
		s.Data[key] = []byte(value)
	}
	s.StringData = nil
	// It would let anyone read the values back.
	delete(s.Annotations, LastApplied)
}

// DefaultRun also gives the target's kind its full name.
func DefaultRun(spec *v1.ConfigRunSpec) {
	if spec.Bundle != nil {
		DefaultBundle(spec.Bundle)
	}
	if target, ok := v1.FindResource(spec.Target.Kind); ok {
		spec.Target.Kind = target.Kind
	}
}
