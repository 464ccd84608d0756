package simulation

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	replaceAfter     = time.Minute
	drainTimeout     = 2 * time.Minute
	progressDeadline = 4 * time.Minute
	drainDelay       = 5 * time.Second
	hook             = v1.PreDrainHookPrefix + "backup"
)

// digests are the bundles that there are, by name.
var digests = func() map[string]string {
	all := map[string]string{}
	for _, name := range append([]string{"a", "b", "c"}, harms...) {
		all[name] = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(name)))
	}
	return all
}()

func bundleName(digest string) string {
	for name, d := range digests {
		if d == digest {
			return name
		}
	}
	return ""
}

// manifest is a fleet, as its operator has written it. Image, Bundle, Secret and
// Check name versions, and one that is named after a harm does that harm.
type manifest struct {
	Name, Kind                   string
	Replicas                     int32
	Surge, Unavailable           intstr.IntOrString
	Image, Bundle, Secret, Check string
	Domains                      []string
	// Size is the type of its instances, if that is not small.
	Size string
	// Weight is that of the first domain.
	Weight           int32
	Balancer         int32
	Canary, MinReady int32
	MaxParallel      int32
	KeepFailed       int32
	OnTimeout        v1.OnTimeout
	Policy           v1.DeletePolicy
	Tags             []string

	AutoRollback, OnDelete, DrainFirst, Spread, Report bool
	// Class takes Image, Tags, Balancer and Spread from a class that fleets share.
	Class bool
	// Soak and OnChange are left to their defaults if empty.
	Soak     string
	OnChange v1.OnChange
	// Slots is "names", "volume" or "all". GB is the size of each volume.
	Slots string
	GB    int32
	// Lifetime is in seconds. Window is a cron line's minutes.
	Lifetime              int32
	Reboot, Agent, Window string
	Analysis              string
	// App is an image's version. Release and Job are commands, and Cron has _ for each space.
	App, Release, Job string
	Cron, Zone        string
	On                v1.JobMachines
	Retries           int32
	After             []string
	// Watches names a fleet for discovery.
	Watches string
	// Metric is "prometheus", "exec" or "both". Budget is maxMonthlyCost.
	Metric             string
	Min, Max, Budget   int32
	Billed, Predictive bool
	Fallback           []string
}

func newManifest() manifest {
	return manifest{Name: "web", Kind: v1.KindMachineDeployment, Replicas: 3, Surge: intstr.FromInt32(1), Image: "v1", Domains: []string{"east"}, Soak: "0s"}
}

// soak is worked out apart from the planner's.
func (m manifest) soak() time.Duration {
	if m.Soak == "" || m.Kind == v1.KindMachineSet {
		return time.Minute
	}
	return duration(m.Soak)
}

// hasDefaults reports whether it leaves to Skein how changes go through the fleet.
func (m manifest) hasDefaults() bool {
	return m.Soak == "" && m.OnChange == "" && m.MinReady == 0 && m.MaxParallel == 1 && m.Surge == intstr.FromInt32(1) && m.Unavailable == intstr.FromInt32(0)
}

func (m manifest) ref() v1.Ref { return v1.Ref{Kind: m.Kind, Name: m.Name} }

// String lists the fields that are set, in the form that scenario files use.
func (m manifest) String() string {
	var words []string
	for field, value := range reflect.ValueOf(m).Fields() {
		if limit, ok := value.Interface().(intstr.IntOrString); ok {
			words = append(words, field.Name+"="+limit.String())
		} else if !value.IsZero() {
			words = append(words, fmt.Sprint(field.Name, "=", value))
		}
	}
	return strings.Join(words, " ")
}

// share takes over what another fleet's manifest says of the objects that both use.
func (m *manifest) share(other manifest) {
	if m.Class && other.Class {
		m.Image, m.Tags, m.Balancer, m.Spread = other.Image, other.Tags, other.Balancer, other.Spread
	}
	if m.Bundle != "" && other.Bundle != "" {
		if m.Bundle = other.Bundle; m.Secret != "" && other.Secret != "" {
			m.Secret = other.Secret
		}
	}
}

// budget is worked out apart from the planner's, so that a fault there shows.
func budget(owner v1.Owner) (surge, unavailable int) {
	spec := owner.RolloutSpec()
	if spec == nil {
		return 1, 0
	}
	replicas, limits := int(*spec.Replicas), spec.Strategy.RollingUpdate
	surge, _ = intstr.GetScaledValueFromIntOrPercent(limits.MaxSurge, replicas, true)
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(limits.MaxUnavailable, replicas, false)
	if surge+unavailable == 0 {
		return 0, 1
	} else if spec.Template.Spec.App != nil && surge > 0 {
		return surge, max(0, min(unavailable, replicas-1))
	}
	return surge, unavailable
}

func (m manifest) objects() []v1.Object {
	resource, _ := v1.FindResource(m.Kind)
	owner := resource.New().(v1.Owner)
	owner.SetName(m.Name)
	spec := owner.SetSpec()
	*spec = v1.MachineSetSpec{
		Replicas: &m.Replicas, MinReadySeconds: m.MinReady, DeletePolicy: m.Policy,
		Health:   v1.Health{StartupTimeout: v1.Duration(2 * time.Minute), ReplaceAfter: v1.Duration(replaceAfter), KeepFailed: v1.KeepFailed{Count: m.KeepFailed, For: v1.Duration(3 * time.Minute)}},
		Template: v1.Template{Spec: v1.TemplateSpec{FailureDomain: m.Domains[0], Drain: v1.Drain{Timeout: v1.Duration(drainTimeout), OnTimeout: m.OnTimeout}}},
	}
	if m.Report {
		spec.Health.Action = v1.HealthReport
	}
	if m.Check != "" {
		spec.Template.Spec.Readiness = []v1.Check{{Name: m.Check, TCP: &host.Port{Port: 80}}}
	}
	if rollout := owner.RolloutSpec(); rollout != nil {
		rollout.ProgressDeadline = v1.Duration(progressDeadline)
		rollout.Strategy = v1.Strategy{Canary: m.Canary, AutoRollback: m.AutoRollback, RollingUpdate: v1.RollingUpdate{MaxSurge: &m.Surge, MaxUnavailable: &m.Unavailable}}
		if m.Soak != "" {
			rollout.Strategy.Soak = new(v1.Duration(duration(m.Soak)))
		}
		if m.OnDelete {
			rollout.Strategy.Type = v1.StrategyOnDelete
		}
	}
	if pool, ok := owner.(*v1.MachinePool); ok {
		pool.Spec.FailureDomains, spec.Template.Spec.FailureDomain = m.Domains, ""
		if m.Weight > 0 {
			pool.Spec.Weights = map[string]int32{m.Domains[0]: m.Weight}
		}
	}
	m.slots(owner)
	m.upkeep(owner)
	m.autoscale(owner)
	m.analysis(owner)
	objects := slices.Concat([]v1.Object{owner}, m.provider(&spec.Template.Spec), m.config(&spec.Template.Spec), m.application(owner))
	for _, o := range objects {
		kinds.Default(o)
	}
	return objects
}

func (m manifest) provider(spec *v1.TemplateSpec) []v1.Object {
	value := &v1.Linode{LinodeSettings: v1.LinodeSettings{Type: cmp.Or(m.Size, "small"), FallbackTypes: m.Fallback, Image: m.Image, Tags: m.Tags, AntiAffinity: &m.Spread, PrivateIP: new(true)}}
	if m.Balancer != 0 {
		value.NodeBalancers = []v1.NodeBalancer{{ID: int(m.Balancer), ConfigID: 1, Port: 80, DrainDelay: new(v1.Duration(drainDelay))}}
	}
	if spec.ProviderSpec.Value = value; !m.Class {
		return nil
	}
	class := &v1.MachineClass{TypeMeta: v1.TypeOf(v1.KindMachineClass), ObjectMeta: metav1.ObjectMeta{Name: "base"}}
	class.Spec.ProviderSpec, spec.ProviderSpec = spec.ProviderSpec, v1.ProviderSpec{ValueFrom: &v1.ProviderSource{MachineClass: v1.NameRef{Name: "base"}}}
	return []v1.Object{class}
}

func (m manifest) config(spec *v1.TemplateSpec) []v1.Object {
	if m.Bundle == "" {
		return nil
	}
	spec.Config = &v1.Config{Bundle: "site", MaxParallel: m.MaxParallel, DrainFirst: m.DrainFirst}
	objects := []v1.Object{&v1.ConfigBundle{
		TypeMeta: v1.TypeOf(v1.KindConfigBundle), ObjectMeta: metav1.ObjectMeta{Name: "site"}, Spec: v1.BundleSpec{Engine: host.EngineExec, Digest: digests[m.Bundle]},
	}}
	if m.Secret == "" {
		return objects
	}
	spec.Config.Secrets = []v1.SecretFile{{Name: "db", Key: "password", Path: "/etc/db", OnChange: m.OnChange}}
	return append(objects, &v1.Secret{TypeMeta: v1.TypeOf(v1.KindSecret), ObjectMeta: metav1.ObjectMeta{Name: "db"}, Data: map[string][]byte{"password": []byte(m.Secret)}})
}
