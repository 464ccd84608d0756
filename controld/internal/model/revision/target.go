// Package revision owns what a template means: how its class and bundle
// resolve, which of its fields replace a machine, and a fleet's history.
package revision

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/effects"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Target is a revision as it applies in one region.
type Target struct {
	Template v1.Template
	Hashes   v1.MachineRevision
}

// Value is the instance's description, with the region's overrides merged in.
func (t Target) Value() *v1.Linode { return t.Template.Spec.ProviderSpec.Value }

// In returns the target for a pool's domain, or for the revision's own region
// if domain is empty.
func In(rev *state.Revision, domain string) Target {
	t := Target{Template: rev.Template}
	spec := &t.Template.Spec
	region := cmp.Or(domain, spec.FailureDomain, spec.ProviderSpec.Value.Region)
	spec.FailureDomain = region
	spec.ProviderSpec = v1.ProviderSpec{Value: &v1.Linode{Region: region, LinodeSettings: Settings(rev, region)}}

	value, live := t.Value(), effects.Only(*spec, v1.EffectLive)
	live.Drain = v1.Drain{} // Stored hashes have it under a name of its own, below.
	inPlace := effects.Only(*spec, v1.EffectInPlace)
	if c := inPlace.Config; c != nil && len(c.Secrets) > 0 {
		inPlace.Config = new(*c)
		inPlace.Config.Secrets = Hashed(c.Secrets)
	}
	t.Hashes = v1.MachineRevision{
		Instance: Hash(struct {
			Region  string            `json:"region"`
			Fields  v1.LinodeSettings `json:"fields"`
			Restart int64             `json:"restart,omitempty"`
		}{region, replacing(value.LinodeSettings), rev.Restart}),
		InPlace: Hash(inPlace),
		Live: Hash(struct {
			Drain  v1.Drain          `json:"drain"`
			Labels map[string]string `json:"labels,omitempty"`
			Fields v1.LinodeSettings `json:"fields"`
			Rest   v1.TemplateSpec   `json:"rest,omitzero"`
		}{spec.Drain, t.Template.Metadata.Labels, effects.Only(value.LinodeSettings, v1.EffectLive), live}),
		Labels: slices.Sorted(maps.Keys(t.Template.Metadata.Labels)),
	}
	return t
}

// Hash is a short digest of a value's JSON. Since empty fields are left out of
// that, a field added in a later release changes no hash until it is used.
func Hash[T any](value T) string {
	data, _ := json.Marshal(value) // API types always marshal.
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// Settings lays a region's settings over a revision's general ones.
func Settings(rev *state.Revision, name string) v1.LinodeSettings {
	written := rev.Template.Spec.ProviderSpec.Value
	region, overridden := written.Regions[name]
	if !overridden {
		return written.LinodeSettings
	}
	general := written.LinodeSettings
	into := reflect.ValueOf(&general).Elem()
	for field, value := range reflect.ValueOf(region).Fields() {
		if value.Kind() == reflect.Slice && !value.IsNil() && value.Len() == 0 {
			into.FieldByIndex(field.Index).SetZero() // None has one spelling, and so one hash.
		} else if !value.IsZero() {
			into.FieldByIndex(field.Index).Set(value)
		}
	}
	return general
}

// replacing keeps the settings whose change needs a new instance. Writing out
// "false" is the same as leaving it out.
func replacing(s v1.LinodeSettings) v1.LinodeSettings {
	s = effects.Only(s, v1.EffectReplace)
	for _, flag := range []**bool{&s.PrivateIP, &s.AntiAffinity, &s.BackupsEnabled} {
		if !IsSet(*flag) {
			*flag = nil
		}
	}
	return s
}

// withLive returns s with the settings that belong to no revision taken from live.
func withLive(s, live v1.LinodeSettings) v1.LinodeSettings {
	return effects.Take(s, live, v1.EffectLive, v1.EffectNewOnly)
}

// IsSet reads an optional flag.
func IsSet(flag *bool) bool { return flag != nil && *flag }

// identity tells revisions apart. Templates that differ only in fields that
// belong to no revision have the same one.
func identity(rev *state.Revision) string {
	general := In(rev, "").Hashes
	parts := map[string]string{"": general.Instance + general.InPlace}
	for region := range rev.Template.Spec.ProviderSpec.Value.Regions {
		plain := *rev
		plain.Template.Spec.ProviderSpec.Value = &v1.Linode{LinodeSettings: rev.Template.Spec.ProviderSpec.Value.LinodeSettings}
		if own := In(rev, region).Hashes.Instance; own != In(&plain, region).Hashes.Instance {
			parts[region] = own
		}
	}
	return Hash(parts)
}

// Find returns the newest revision that describes a machine's instance, as it
// applies in the machine's region.
func Find(h *state.History, m *v1.Machine) (Target, bool) {
	for i := range slices.Backward(h.Revisions) {
		if t := In(&h.Revisions[i], m.Spec.FailureDomain); t.Hashes.Instance == m.Status.Revision.Instance {
			return t, true
		}
	}
	return Target{}, false
}
