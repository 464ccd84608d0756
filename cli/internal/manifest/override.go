package manifest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/schema"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Override is one --set. No message quotes its value, which may be a Secret's.
type Override struct {
	// place is the argument up to its =.
	place string
	// target is zero for every object whose kind has the path.
	target v1.Ref
	path   []string
	value  string
}

var (
	overridePath = regexp.MustCompile(`^[^.\[\]]+(\.[^.\[\]]+|\[[^\[\]]+\])*$`)
	pathSegment  = regexp.MustCompile(`\[([^\[\]]+)\]|([^.\[\]]+)`)
	overrideRef  = regexp.MustCompile(`^([^./:\[]+)/([^:]*):`)
)

// ParseOverride reads [KIND/NAME:]PATH=VALUE.
func ParseOverride(arg string) (Override, error) {
	place, value, ok := strings.Cut(arg, "=")
	o, path := Override{place: place, value: value}, place
	if !ok {
		return o, errors.New("--set needs [KIND/NAME:]PATH=VALUE, such as spec.replicas=3")
	}
	if match := overrideRef.FindStringSubmatch(place); match != nil {
		resource, known := v1.FindResource(match[1])
		if !known {
			return o, o.problem(fmt.Errorf("%q is not a kind; write one such as deployment, pool or class", match[1]))
		}
		o.target, path = v1.Ref{Kind: resource.Kind, Name: match[2]}, place[len(match[0]):]
	}
	if path = strings.TrimPrefix(path, "."); !overridePath.MatchString(path) {
		return o, o.problem(errors.New("write the path as in spec.template.spec.readiness[0].http.port"))
	}
	o.path = each.Map(pathSegment.FindAllStringSubmatch(path, -1), func(match []string) string { return match[1] + match[2] })
	switch {
	case slices.Contains([]string{"apiVersion", "kind", "status"}, o.path[0]):
		return o, o.problem(errors.New(o.path[0] + " cannot be set"))
	case !utf8.ValidString(arg):
		return o, o.problem(errors.New("the value is not UTF-8 text"))
	}
	return o, nil
}

func (o Override) problem(err error) Problem {
	return Problem{File: "--set " + o.place, Message: err.Error()}
}

// step is one part of a path that a kind has.
type step struct {
	key string
	// list is true if the key is an index.
	list bool
}

// absent says that a kind lacks a path.
type absent struct {
	// depth is how much of the path it has.
	depth   int
	message string
	// hinted is true if the message offers another path.
	hinted bool
}

// follow returns the path as a kind has it, and the field at its end.
func (o Override) follow(kind string) (steps []step, f *schema.Field, lack *absent) {
	f = schema.Of(kind)
	for i, key := range o.path {
		before := strings.Join(o.path[:i], ".")
		switch {
		case f.Values != nil && f.Values.Type == "string": // The rest is the key, dots and all.
			return append(steps, step{key: strings.Join(o.path[i:], ".")}), f.Values, nil
		case f.Values != nil:
			steps, f = append(steps, step{key: key}), f.Values
		case f.Items != nil:
			if _, err := strconv.ParseUint(key, 10, 31); err != nil {
				return nil, nil, &absent{depth: i, message: fmt.Sprintf("%s is a list; give a position, as in %[1]s[0]", before)}
			}
			steps, f = append(steps, step{key, true}), f.Items
		case f.Properties[key] != nil:
			steps, f = append(steps, step{key: key}), f.Properties[key]
		case len(f.Properties) == 0:
			return nil, nil, &absent{depth: i, message: before + " is a plain value, with no fields"}
		default:
			message := fmt.Sprintf("a %s has no field %s", kind, strings.Join(o.path[:i+1], "."))
			if near := f.Nearest(key); near != "" {
				return nil, nil, &absent{depth: i, hinted: true, message: message + "; did you mean " + strings.Join(slices.Concat(o.path[:i], []string{near}, o.path[i+1:]), ".") + "?"}
			}
			return nil, nil, &absent{depth: i, message: fmt.Sprintf("%s; see `skein explain %s`", message, strings.TrimSuffix(strings.ToLower(kind)+"."+before, "."))}
		}
	}
	return steps, f, nil
}

// unmatched says why an override reached none of the documents.
func (o Override) unmatched(documents []*Document) error {
	var best *absent
	var names []string
	for _, d := range documents {
		ref := v1.RefOf(d.Object)
		if names = append(names, ref.String()); o.target != (v1.Ref{}) && o.target != ref {
			continue
		}
		if _, _, lack := o.follow(ref.Kind); lack != nil && (best == nil || lack.depth > best.depth || lack.depth == best.depth && lack.hinted && !best.hinted) {
			best = lack
		}
	}
	if best != nil {
		return errors.New(best.message)
	}
	return fmt.Errorf("the files do not declare %s; they have %s", o.target, strings.Join(names[:min(len(names), 10)], ", "))
}
