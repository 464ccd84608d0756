package auth

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Scope lists patterns for names. Nil is the scope of a user who has none.
type Scope []string

const maxPatterns = 32

// alphabet is that of objects' names, and of path.Match.
var alphabet = regexp.MustCompile(`^[-a-z0-9.*?^\[\]]{1,253}$`)

// Check refuses a scope that could match nothing, or cannot be read.
func (s Scope) Check() error {
	if len(s) == 0 {
		return errors.New("the scope is empty; give patterns such as shop-*, or leave it out for the whole cluster")
	} else if len(s) > maxPatterns {
		return fmt.Errorf("the scope has %d patterns, and the most is %d", len(s), maxPatterns)
	}
	for i, pattern := range s {
		if _, err := path.Match(pattern, ""); err != nil || !alphabet.MatchString(pattern) {
			return fmt.Errorf("pattern %d of the scope, %.70q, must be a name in lower case, with *, ? or [a-z] for what may vary, such as shop-*", i+1, pattern)
		}
	}
	return nil
}

func (s Scope) String() string { return strings.Join(s, ",") }

// Matches reports whether a name is in the scope.
func (s Scope) Matches(name string) bool {
	return name != "" && slices.ContainsFunc(s, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // Check has passed it.
		return matches
	})
}

// Covers reports whether every name that a pattern matches is surely in the scope.
func (s Scope) Covers(pattern string) bool {
	return slices.ContainsFunc(s, func(own string) bool {
		// Only a * of the scope's can stand for a wildcard, and then for all that it matches.
		plain := !strings.ContainsAny(pattern, "*?") || !strings.ContainsAny(own, "?[")
		return own == pattern || plain && !strings.ContainsAny(pattern, `[\`) && Scope{own}.Matches(pattern)
	})
}

// Filter returns nil for a user who has no scope.
func (s Scope) Filter() state.Filter {
	if s == nil {
		return nil
	}
	return s.Shows
}

// Shows reports whether a record exists for the scope. What a fleet owns goes by
// the fleet's name and never by its own. Any other kind of object goes by its name.
func (s Scope) Shows(whole state.Reader, record state.Record) bool {
	switch r := record.(type) {
	case *v1.ConfigRun:
		return s.Matches(state.FleetBehind(whole, r.Spec.Target).Name)
	case *v1.Event:
		return r.Fleet.Name != "" && s.Matches(r.Fleet.Name) || r.Fleet.Name == "" && s.Reaches(whole, r.InvolvedObject)
	case *v1.Job:
		return s.Matches(r.Spec.Fleet)
	case *state.Run:
		return s.Matches(r.Fleet.Name)
	case v1.Object:
		if state.Ownable(kinds.NameOf(r)) {
			return s.Matches(state.FleetOf(r).Name)
		}
		return s.Matches(r.GetName())
	case *state.Blob:
		return slices.Contains(r.Scopes, s.String()) || s.uses(whole, r.Name)
	}
	return true // No route serves the servers' own records as they are.
}

// Reaches is Shows for a reference. The cluster and its users are in no scope.
func (s Scope) Reaches(whole state.Reader, ref v1.Ref) bool {
	if state.Ownable(ref.Kind) {
		return s.Matches(state.FleetBehind(whole, ref).Name)
	}
	_, served := v1.FindResource(ref.Kind)
	return served && s.Matches(ref.Name)
}

// uses reports whether the scope's machines have had a bundle, or may be given it.
func (s Scope) uses(whole state.Reader, digest string) bool {
	if slices.ContainsFunc(state.Bundles.List(whole), func(b *v1.ConfigBundle) bool { return b.Spec.Digest == digest && s.Matches(b.Name) }) {
		return true
	}
	return slices.ContainsFunc(state.Fleets(whole), func(o v1.Owner) bool {
		h := state.HistoryOf(whole, v1.RefOf(o))
		return h != nil && s.Matches(o.GetName()) && slices.ContainsFunc(h.Revisions, func(rev state.Revision) bool {
			return slices.Contains(revision.BundlesIn(&rev.Template.Spec), digest)
		})
	})
}
