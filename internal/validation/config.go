package validation

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var (
	factPattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,62}$`)
	modePattern = regexp.MustCompile(`^0?[0-7]{3}$`)
	// accountPattern is what useradd takes, and a directory's user@domain.
	accountPattern = regexp.MustCompile(`^[A-Za-z0-9_][-A-Za-z0-9_.@]{0,62}\$?$`)
	groupPattern   = regexp.MustCompile(`^[A-Za-z_][-A-Za-z0-9_]{0,62}$`)
)

func (r *Report) config(at *field.Path, c *v1.Config) {
	r.Name(at.Child("bundle"), c.Bundle, MaxName)
	r.facts(at.Child("facts"), c.Facts)
	r.groups(at.Child("groups"), c.Groups)
	r.Positive(at.Child("timeout"), c.Timeout)
	r.notNegative(at.Child("driftCheck"), c.DriftCheck)
	r.Between(at.Child("maxParallel"), int(c.MaxParallel), 1, maxReplicas)
	if c.Resolved != nil {
		r.Forbidden(at.Child("resolved"), "Skein writes this field; remove it")
	}
	files := map[string]bool{}
	for i, s := range AtMost(r, at.Child("secrets"), c.Secrets, maxListed) {
		at := at.Child("secrets").Index(i)
		r.Name(at.Child("name"), s.Name, MaxName)
		r.SecretKey(at.Child("key"), s.Key)
		r.writtenFile(at.Child("path"), s.Path, files, "another secret")
		r.account(at.Child("owner"), s.Owner, "user")
		r.account(at.Child("group"), s.Group, "group")
		if s.Mode != "" && !modePattern.MatchString(s.Mode) {
			r.Invalid(at.Child("mode"), `%s must be three octal digits in quotes, such as "0640", with no setuid, setgid or sticky bit`, quote(s.Mode))
		}
		if s.OnChange != "" {
			OneOf(r, at.Child("onChange"), s.OnChange, v1.OnChangeRewrite, v1.OnChangeRoll)
		}
	}
}

func (r *Report) account(at *field.Path, name, kind string) {
	// To chown, the highest number means "leave it as it is".
	id, err := strconv.ParseUint(name, 10, 32)
	numeric := strings.Trim(name, "0123456789") == ""
	if name != "" && (!accountPattern.MatchString(name) || numeric && (err != nil || id == math.MaxUint32)) {
		r.Invalid(at, "%s must be one %s's name or number, such as www-data", quote(name), kind)
	}
}

func (r *Report) groups(at *field.Path, groups []string) {
	for i, name := range AtMost(r, at, groups, maxListed) {
		switch {
		case !groupPattern.MatchString(name):
			r.Invalid(at.Index(i), "%s must be up to 63 letters, digits, '_' and '-', and start with a letter or '_'", quote(name))
		case name == "all" || name == "ungrouped" || name == "localhost":
			r.Invalid(at.Index(i), "%s has its own meaning in Ansible; remove it", quote(name))
		case slices.Contains(groups[:i], name):
			r.Invalid(at.Index(i), "%s is already listed", quote(name))
		}
	}
}

func (r *Report) facts(at *field.Path, facts map[string]string) {
	for _, name := range sortedKeys(facts) {
		if !factPattern.MatchString(name) {
			r.Invalid(at.Key(name), "a fact's name is up to 63 letters, digits and '_', and does not start with a digit")
		}
		if strings.ContainsRune(facts[name], 0) {
			r.Invalid(at.Key(name), "must not hold a NUL character")
		}
	}
}
