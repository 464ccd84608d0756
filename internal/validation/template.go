package validation

import (
	"regexp"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// maxListed bounds the lists of a template, which every machine carries a copy of.
const maxListed = 100

var unitPattern = regexp.MustCompile(`^[A-Za-z0-9:_.@\\][-A-Za-z0-9:_.@\\]{0,254}$`)

func hasControl(s string) bool { return strings.ContainsFunc(s, unicode.IsControl) }

func (r *Report) template(at *field.Path, t *v1.Template) {
	labelsAt := at.Child("metadata", "labels")
	r.labels(labelsAt, t.Metadata.Labels)
	for _, key := range sortedKeys(t.Metadata.Labels) {
		if strings.HasPrefix(key, v1.Group+"/") {
			r.Forbidden(labelsAt.Key(key), "labels under skein.dev/ are set by Skein; choose another key")
		}
	}
	r.annotations(at.Child("metadata", "annotations"), t.Metadata.Annotations)

	at = at.Child("spec")
	r.provider(at, &t.Spec.ProviderSpec, t.Spec.ProviderConfig)
	r.checks(at.Child("readiness"), t.Spec.Readiness)
	r.discovery(at.Child("discovery"), &t.Spec)
	drain := &t.Spec.Drain
	r.Positive(at.Child("drain", "timeout"), drain.Timeout)
	OneOf(r, at.Child("drain", "onTimeout"), drain.OnTimeout, v1.OnTimeoutDeleteIfLost, v1.OnTimeoutHold, v1.OnTimeoutDelete)
	r.steps(at.Child("drain", "steps"), drain.Steps)
	r.steps(at.Child("drain", "resumeSteps"), drain.ResumeSteps)
	if t.Spec.App != nil {
		r.app(at, &t.Spec)
	}
	if t.Spec.Config != nil {
		r.config(at.Child("config"), t.Spec.Config)
	}
}

func (r *Report) exactlyOne(at *field.Path, choices string, set ...bool) {
	switch count := each.Count(set, func(isSet bool) bool { return isSet }); {
	case count == 0:
		r.Required(at, "set one of "+choices)
	case count > 1:
		r.Invalid(at, "set only one of %s", choices)
	}
}

func (r *Report) unit(at *field.Path, unit string) {
	if unit != "" && !unitPattern.MatchString(unit) {
		r.Invalid(at, "%s is not a systemd unit's name, such as nginx.service", quote(unit))
	}
}

// Command checks a program and its arguments.
func (r *Report) Command(at *field.Path, argv []string) {
	if len(argv) == 0 || argv[0] == "" {
		r.Required(at, "give a program and its arguments, such as [/usr/bin/test, -e, /run/ready]")
	}
	for i, arg := range argv {
		if strings.ContainsRune(arg, 0) {
			r.Invalid(at.Index(i), "must not hold a NUL character")
		}
	}
}
