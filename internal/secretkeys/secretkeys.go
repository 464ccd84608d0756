// Package secretkeys lists the values of Secrets that an object uses.
package secretkeys

import (
	"cmp"
	"encoding/json"
	"iter"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// OfTemplate yields each file that a template's machines are given, after the field that names it.
// The value of a check's header travels as a file too, and a Secret under envFrom as a Whole one.
func OfTemplate(at *field.Path, spec *v1.TemplateSpec) iter.Seq2[*field.Path, v1.SecretFile] {
	return func(yield func(*field.Path, v1.SecretFile) bool) {
		if c := spec.Config; c != nil {
			for i, file := range c.Secrets {
				if !yield(at.Child("config", "secrets").Index(i), file) {
					return
				}
			}
		}
		if spec.App != nil {
			for i, name := range spec.App.EnvFrom {
				if !yield(at.Child("app", "envFrom").Index(i), Whole(name)) {
					return
				}
			}
		}
		for i, check := range spec.Readiness {
			headers := check.SecretHeaders()
			for _, name := range slices.Sorted(maps.Keys(headers)) {
				s := headers[name].Secret
				if !yield(at.Child("readiness").Index(i).Child("http", "headersFrom").Key(name).Child("secret"), v1.SecretFile{Name: s.Name, Key: s.Key, Path: s.Path()}) {
					return
				}
			}
		}
	}
}

// Files lists those of OfTemplate, each once. The caller must not change the list.
func Files(spec *v1.TemplateSpec) (files []v1.SecretFile) {
	if spec.App == nil && !slices.ContainsFunc(spec.Readiness, func(c v1.Check) bool { return len(c.SecretHeaders()) > 0 }) {
		if spec.Config == nil {
			return nil
		}
		return spec.Config.Secrets
	}
	for _, file := range OfTemplate(nil, spec) {
		if !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files
}

// Whole stands for all of a Secret's keys, which then roll as one value, even when one is added or dropped.
func Whole(secret string) v1.SecretFile { return v1.SecretFile{Name: secret} }

// IsWhole reports whether a file is a Whole one.
func IsWhole(file v1.SecretFile) bool { return file.Key == "" }

// Value returns what a file holds, or false if the Secret lacks its key.
func Value(secret *v1.Secret, file v1.SecretFile) ([]byte, bool) {
	if IsWhole(file) {
		packed, _ := json.Marshal(secret.Data) // Bytes always marshal, and keys come sorted.
		return packed, true
	}
	data, has := secret.Data[file.Key]
	return data, has
}

// Unpack returns the keys in the Value of a Whole file.
func Unpack(packed []byte) (data map[string][]byte) {
	_ = json.Unmarshal(packed, &data) // Value wrote it.
	return data
}

// OfQueries yields the credentials of each of an owner's Prometheus queries, after the field that names it.
func OfQueries(o v1.Owner) iter.Seq2[*field.Path, v1.SecretKey] {
	return func(yield func(*field.Path, v1.SecretKey) bool) {
		offer := func(list *field.Path, i int, q v1.PrometheusQuery) bool {
			at, auth := list.Index(i).Child("prometheus"), cmp.Or(q.Auth, &v1.PrometheusAuth{})
			more := q.Secret == nil || yield(at.Child("secret"), *q.Secret)
			more = more && (auth.Password == nil || yield(at.Child("auth", "password", "secret"), auth.Password.Secret))
			for _, name := range slices.Sorted(maps.Keys(auth.HeadersFrom)) {
				more = more && yield(at.Child("auth", "headersFrom").Key(name).Child("secret"), auth.HeadersFrom[name].Secret)
			}
			return more
		}
		if a := v1.AutoscaleOf(o); a != nil {
			for i, m := range a.Metrics {
				if m.Prometheus != nil && !offer(field.NewPath("spec", "autoscale", "metrics"), i, m.Prometheus.PrometheusQuery) {
					return
				}
			}
		}
		if a := v1.AnalysisOf(o); a != nil {
			for i, c := range a.Checks {
				if !offer(field.NewPath("spec", "strategy", "analysis", "checks"), i, c.Prometheus) {
					return
				}
			}
		}
	}
}
