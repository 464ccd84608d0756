package validation

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// LastApplied is where kubectl keeps a readable copy of the whole manifest.
const LastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// Default writes the defaults into o. It is idempotent.
//
// It leaves replicas and paused, which keep their live values; a pool's
// weights, so that a patch can drop a domain; and hieraConfig, whose default
// depends on the bundle's content.
func Default(o v1.Object) (warnings []string) {
	var renamed string
	switch o := o.(type) {
	case v1.Owner:
		defaultOwner(o)
		defaultAnalysis(v1.AnalysisOf(o))
		spec := &o.SetSpec().Template.Spec
		if defaultProvider(&spec.ProviderSpec, &spec.ProviderConfig) {
			renamed = "spec.template.spec.providerConfig"
		}
	case *v1.MachineClass:
		if defaultProvider(&o.Spec.ProviderSpec, &o.Spec.ProviderConfig) {
			renamed = "spec.providerConfig"
		}
	case *v1.ConfigBundle:
		defaultBundle(&o.Spec)
	case *v1.ConfigRun:
		if o.Spec.Bundle != nil {
			defaultBundle(o.Spec.Bundle)
		}
		if target, ok := v1.FindResource(o.Spec.Target.Kind); ok {
			o.Spec.Target.Kind = target.Kind
		}
	case *v1.Notifier:
		defaultNotifier(&o.Spec)
	case *v1.Secret:
		defaultSecret(o)
	}
	if renamed == "" {
		return nil
	}
	return []string{fmt.Sprintf("%s: %s is the former name of providerSpec and is stored as that; rename it", v1.RefOf(o), renamed)}
}

func orElse[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}

func defaultOwner(o v1.Owner) {
	spec := o.SetSpec()
	orElse(&spec.DeletePolicy, v1.DeleteOldest)
	orElse(&spec.Health.Action, v1.HealthReplace)
	orElse(&spec.Health.StartupTimeout, v1.Duration(15*time.Minute))
	orElse(&spec.Health.ReplaceAfter, v1.Duration(5*time.Minute))
	orElse(&spec.Health.MaxUnhealthy, new(intstr.FromString("40%")))
	orElse(&spec.Health.KeepFailed.For, v1.Duration(4*time.Hour))
	defaultTemplate(&spec.Template.Spec)
	if rollout := o.RolloutSpec(); rollout != nil {
		defaultSlots(rollout)
		defaultAutoscale(rollout.Autoscale)
		orElse(&rollout.ProgressDeadline, v1.Duration(20*time.Minute))
		orElse(&rollout.Strategy.Type, v1.StrategyRollingUpdate)
		orElse(&rollout.Strategy.RollingUpdate.MaxSurge, new(intstr.FromInt32(1)))
		orElse(&rollout.Strategy.RollingUpdate.MaxUnavailable, new(intstr.FromInt32(0)))
	}
}

func defaultTemplate(spec *v1.TemplateSpec) {
	for i := range spec.Readiness {
		check := &spec.Readiness[i]
		orElse(&check.Period, v1.Duration(10*time.Second))
		orElse(&check.Timeout, v1.Duration(5*time.Second))
		orElse(&check.FailureThreshold, 3)
		if check.HTTP != nil {
			orElse(&check.HTTP.Path, "/")
			if check.HTTP.Headers != nil && len(*check.HTTP.Headers) == 0 {
				check.HTTP.Headers = nil
			}
			if len(check.SecretHeaders()) == 0 {
				check.HTTP.HeadersFrom = nil
			}
		}
	}
	orElse(&spec.Drain.Timeout, v1.Duration(time.Hour))
	orElse(&spec.Drain.OnTimeout, v1.OnTimeoutDeleteIfLost)
	if spec.Config != nil {
		orElse(&spec.Config.Timeout, v1.Duration(30*time.Minute))
		orElse(&spec.Config.MaxParallel, 1)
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

// defaultProvider reports whether it moved the former spelling to the present one.
func defaultProvider(spec *v1.ProviderSpec, former **v1.ProviderSpec) (moved bool) {
	if *former != nil && *spec == (v1.ProviderSpec{}) {
		*spec, *former, moved = **former, nil, true
	}
	if spec.Value != nil {
		defaultBalancers(spec.Value.NodeBalancers)
		for _, override := range spec.Value.Regions {
			defaultBalancers(override.NodeBalancers)
		}
	}
	return moved
}

func defaultBalancers(balancers []v1.NodeBalancer) {
	for i := range balancers {
		orElse(&balancers[i].DrainDelay, new(v1.Duration(30*time.Second)))
	}
}

func defaultBundle(spec *v1.BundleSpec) {
	switch spec.Engine {
	case host.EnginePuppet:
		orElse(&spec.Puppet, new(host.Puppet))
		orElse(&spec.Puppet.Manifest, "manifests/site.pp")
		orElse(&spec.Puppet.ModulePath, "modules")
	case host.EngineAnsible:
		orElse(&spec.Ansible, new(host.Ansible))
		orElse(&spec.Ansible.Playbook, "site.yml")
	}
}

func defaultSecret(s *v1.Secret) {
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
