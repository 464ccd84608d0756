package validation

import (
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// maxListed bounds the lists of a template, which every machine carries a copy of.
const maxListed = 100

const (
	maxHeaderName  = 100
	maxHeaderValue = 4096
)

var (
	factPattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,62}$`)
	unitPattern = regexp.MustCompile(`^[A-Za-z0-9:_.@\\][-A-Za-z0-9:_.@\\]{0,254}$`)
	modePattern = regexp.MustCompile(`^0?[0-7]{3}$`)
	// accountPattern is what useradd takes, and a directory's user@domain.
	accountPattern = regexp.MustCompile(`^[A-Za-z0-9_][-A-Za-z0-9_.@]{0,62}\$?$`)
	groupPattern   = regexp.MustCompile(`^[A-Za-z_][-A-Za-z0-9_]{0,62}$`)
)

func hasControl(s string) bool { return strings.ContainsFunc(s, unicode.IsControl) }

func (r *report) template(at *field.Path, t *v1.Template) {
	labelsAt := at.Child("metadata", "labels")
	r.labels(labelsAt, t.Metadata.Labels)
	for _, key := range sortedKeys(t.Metadata.Labels) {
		if strings.HasPrefix(key, v1.Group+"/") {
			r.forbidden(labelsAt.Key(key), "labels under skein.dev/ are set by Skein; choose another key")
		}
	}
	r.annotations(at.Child("metadata", "annotations"), t.Metadata.Annotations)

	at = at.Child("spec")
	r.provider(at, &t.Spec.ProviderSpec, t.Spec.ProviderConfig)
	r.checks(at.Child("readiness"), t.Spec.Readiness)
	r.discovery(at.Child("discovery"), &t.Spec)
	drain := &t.Spec.Drain
	r.positive(at.Child("drain", "timeout"), drain.Timeout)
	oneOf(r, at.Child("drain", "onTimeout"), drain.OnTimeout, v1.OnTimeoutDeleteIfLost, v1.OnTimeoutHold, v1.OnTimeoutDelete)
	r.steps(at.Child("drain", "steps"), drain.Steps)
	r.steps(at.Child("drain", "resumeSteps"), drain.ResumeSteps)
	if t.Spec.Config != nil {
		r.config(at.Child("config"), t.Spec.Config)
	}
}

func (r *report) exactlyOne(at *field.Path, choices string, set ...bool) {
	count := 0
	for _, isSet := range set {
		if isSet {
			count++
		}
	}
	switch {
	case count == 0:
		r.required(at, "set one of "+choices)
	case count > 1:
		r.invalid(at, "set only one of %s", choices)
	}
}

func (r *report) checks(at *field.Path, checks []v1.Check) {
	if r.tooMany(at, len(checks), maxListed) {
		return
	}
	named := map[string]bool{}
	for i, c := range checks {
		at := at.Index(i)
		switch {
		case c.Name == "":
			r.required(at.Child("name"), "name the check, so that status can say which one fails")
		case len(c.Name) > maxName || hasControl(c.Name):
			r.invalid(at.Child("name"), "must be one line of at most %d characters", maxName)
		default:
			r.unique(at.Child("name"), "check", c.Name, named)
		}
		r.exactlyOne(at, "systemdUnit, http, tcp and exec", c.SystemdUnit != "", c.HTTP != nil, c.TCP != nil, c.Exec != nil)
		r.unit(at.Child("systemdUnit"), c.SystemdUnit)
		if c.HTTP != nil {
			r.port(at.Child("http", "port"), c.HTTP.Port)
			if _, err := url.ParseRequestURI(c.HTTP.Path); err != nil || !strings.HasPrefix(c.HTTP.Path, "/") {
				r.invalid(at.Child("http", "path"), "%s must be a URL path that starts with /", quote(c.HTTP.Path))
			}
			if c.HTTP.Headers != nil {
				r.headers(at.Child("http", "headers"), *c.HTTP.Headers)
			}
		}
		if c.TCP != nil {
			r.port(at.Child("tcp", "port"), c.TCP.Port)
		}
		if c.Exec != nil {
			r.command(at.Child("exec"), c.Exec)
		}
		r.positive(at.Child("period"), c.Period)
		r.positive(at.Child("timeout"), c.Timeout)
		r.between(at.Child("failureThreshold"), c.FailureThreshold, 1, 10000)
	}
}

// headers quotes no value, since one may be a token.
func (r *report) headers(at *field.Path, headers map[string]string) {
	if r.tooMany(at, len(headers), maxListed) {
		return
	}
	seen := map[string]bool{}
	for _, name := range sortedKeys(headers) {
		value, lower := headers[name], strings.ToLower(name)
		switch {
		case len(name) > maxHeaderName || !httpguts.ValidHeaderFieldName(name):
			r.invalid(at.Key(name), "a header's name is up to %d letters, digits and '-', such as X-Forwarded-Proto", maxHeaderName)
		case seen[lower]:
			r.invalid(at.Key(name), "this header is already given, in other capitals; keep only one")
		case lower == "content-length" || lower == "transfer-encoding" || lower == "trailer":
			r.forbidden(at.Key(name), "a check sends no body; remove this header")
		case len(value) > maxHeaderValue || hasControl(value):
			r.invalid(at.Key(name), "must be one line of at most %d bytes", maxHeaderValue)
		case lower == "host" && (value == "" || !httpguts.ValidHostHeader(value)):
			r.invalid(at.Key(name), "must be a host's name in ASCII, such as shop.example, with no scheme or path")
		}
		seen[lower] = true
	}
}

func (r *report) steps(at *field.Path, steps []v1.Step) {
	if r.tooMany(at, len(steps), maxListed) {
		return
	}
	for i, s := range steps {
		at := at.Index(i)
		r.exactlyOne(at, "exec, waitConnections, stopUnit and startUnit", s.Exec != nil, s.WaitConnections != nil, s.StopUnit != "", s.StartUnit != "")
		if s.Exec != nil {
			r.command(at.Child("exec"), s.Exec)
		}
		if s.WaitConnections != nil {
			r.port(at.Child("waitConnections", "port"), s.WaitConnections.Port)
		}
		r.unit(at.Child("stopUnit"), s.StopUnit)
		r.unit(at.Child("startUnit"), s.StartUnit)
	}
}

func (r *report) port(at *field.Path, port int) { r.between(at, port, 1, 65535) }

func (r *report) unit(at *field.Path, unit string) {
	if unit != "" && !unitPattern.MatchString(unit) {
		r.invalid(at, "%s is not a systemd unit's name, such as nginx.service", quote(unit))
	}
}

func (r *report) command(at *field.Path, argv []string) {
	if len(argv) == 0 || argv[0] == "" {
		r.required(at, "give a program and its arguments, such as [/usr/bin/test, -e, /run/ready]")
	}
	for i, arg := range argv {
		if strings.ContainsRune(arg, 0) {
			r.invalid(at.Index(i), "must not hold a NUL character")
		}
	}
}

func (r *report) config(at *field.Path, c *v1.Config) {
	r.name(at.Child("bundle"), c.Bundle, maxName)
	r.facts(at.Child("facts"), c.Facts)
	r.groups(at.Child("groups"), c.Groups)
	r.positive(at.Child("timeout"), c.Timeout)
	r.notNegative(at.Child("driftCheck"), c.DriftCheck)
	r.between(at.Child("maxParallel"), int(c.MaxParallel), 1, maxReplicas)
	if c.Resolved != nil {
		r.forbidden(at.Child("resolved"), "Skein writes this field; remove it")
	}
	if r.tooMany(at.Child("secrets"), len(c.Secrets), maxListed) {
		return
	}
	files := map[string]bool{}
	for i, s := range c.Secrets {
		at := at.Child("secrets").Index(i)
		r.name(at.Child("name"), s.Name, maxName)
		r.secretKey(at.Child("key"), s.Key)
		r.writtenFile(at.Child("path"), s.Path, files, "another secret")
		r.account(at.Child("owner"), s.Owner, "user")
		r.account(at.Child("group"), s.Group, "group")
		if s.Mode != "" && !modePattern.MatchString(s.Mode) {
			r.invalid(at.Child("mode"), `%s must be three octal digits in quotes, such as "0640", with no setuid, setgid or sticky bit`, quote(s.Mode))
		}
		if s.OnChange != "" {
			oneOf(r, at.Child("onChange"), s.OnChange, v1.OnChangeRewrite, v1.OnChangeRoll)
		}
	}
}

func (r *report) account(at *field.Path, name, kind string) {
	// To chown, the highest number means "leave it as it is".
	id, err := strconv.ParseUint(name, 10, 32)
	numeric := strings.Trim(name, "0123456789") == ""
	if name != "" && (!accountPattern.MatchString(name) || numeric && (err != nil || id == math.MaxUint32)) {
		r.invalid(at, "%s must be one %s's name or number, such as www-data", quote(name), kind)
	}
}

func (r *report) groups(at *field.Path, groups []string) {
	if r.tooMany(at, len(groups), maxListed) {
		return
	}
	for i, name := range groups {
		switch {
		case !groupPattern.MatchString(name):
			r.invalid(at.Index(i), "%s must be up to 63 letters, digits, '_' and '-', and start with a letter or '_'", quote(name))
		case name == "all" || name == "ungrouped" || name == "localhost":
			r.invalid(at.Index(i), "%s has its own meaning in Ansible; remove it", quote(name))
		case slices.Contains(groups[:i], name):
			r.invalid(at.Index(i), "%s is already listed", quote(name))
		}
	}
}

func (r *report) facts(at *field.Path, facts map[string]string) {
	for _, name := range sortedKeys(facts) {
		if !factPattern.MatchString(name) {
			r.invalid(at.Key(name), "a fact's name is up to 63 letters, digits and '_', and does not start with a digit")
		}
		if strings.ContainsRune(facts[name], 0) {
			r.invalid(at.Key(name), "must not hold a NUL character")
		}
	}
}
