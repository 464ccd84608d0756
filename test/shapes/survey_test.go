package shapes

import (
	"cmp"
	"fmt"
	"go/types"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

const module = "github.com/skein-fleet/skein/"

var (
	// In these packages, a struct with a JSON tag is stored or sent.
	surveyed = []string{"./controld/internal/...", "./agent/internal/state", "./pkg/api/...", "./internal/agentproto", "./internal/certs", "./internal/gossip"}
	// These shapes are Linode's.
	foreign = module + "controld/internal/linode"
	// What these generic functions are given is sent, with or without tags.
	senders = []string{"peer.Call", "peer.Post", "peer.Handle", "peer.Handler", "cluster.LeaderCall", "cluster.NewQuestion"}
)

// field is one member of a JSON object.
type field struct {
	owner, name, holds string
	optional           bool
	level              string
}

func (f field) String() string {
	line := f.owner + " " + f.name + " " + f.holds
	if f.optional {
		line += " optional"
	}
	if f.level != "" {
		line += " level=" + f.level
	}
	return line
}

// survey holds the fields of some types, and of all that they can hold.
type survey struct {
	seen   map[string]bool
	fields map[string]field // by line
}

func newSurvey() *survey { return &survey{map[string]bool{}, map[string]field{}} }

func (s *survey) lines() []string { return slices.Sorted(maps.Keys(s.fields)) }

// load surveys the source in a folder: all of it, and the part that is replicated.
func load(t *testing.T, root string) (all, replicated *survey) {
	loaded, err := packages.Load(&packages.Config{Dir: root, Mode: packages.NeedName | packages.NeedTypes | packages.NeedSyntax | packages.NeedTypesInfo}, surveyed...)
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatalf("cannot load the source: %v", err)
	}
	all, replicated = newSurvey(), newSurvey()
	for _, pkg := range loaded {
		if pkg.PkgPath == foreign {
			continue
		}
		for _, name := range pkg.Types.Scope().Names() {
			if declared, ok := pkg.Types.Scope().Lookup(name).(*types.TypeName); ok && tagged(declared.Type()) {
				all.describe(declared.Type())
			}
		}
		for use, instance := range pkg.TypesInfo.Instances {
			generic := pkg.TypesInfo.Uses[use]
			name := generic.Pkg().Name() + "." + generic.Name()
			for argument := range instance.TypeArgs.Types() {
				stored := name == "state.table" || name == "v1.empty" // Each kind has a table.
				if stored {
					replicated.describe(argument)
				}
				if stored || slices.Contains(senders, name) {
					all.describe(argument)
				}
			}
		}
	}
	return all, replicated
}

func tagged(t types.Type) bool {
	s, ok := t.Underlying().(*types.Struct)
	for i := 0; ok && i < s.NumFields(); i++ {
		if reflect.StructTag(s.Tag(i)).Get("json") != "" {
			return true
		}
	}
	return false
}

// describe names a type as JSON sees it, and takes in the structs that it holds.
func (s *survey) describe(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Pointer:
		return "*" + s.describe(t.Elem())
	case *types.Slice:
		return "[]" + s.describe(t.Elem())
	case *types.Map:
		return "map[" + s.describe(t.Key()) + "]" + s.describe(t.Elem())
	case *types.Struct:
		return s.anonymous(t)
	case *types.Named:
		name := types.TypeString(t, (*types.Package).Name)
		if t.TypeArgs().Len() == 0 {
			name, _, _ = strings.Cut(name, "[")
		}
		if t.Obj().Pkg() == nil || !strings.HasPrefix(t.Obj().Pkg().Path(), module) || marshals(t) {
			return name
		}
		fields, isStruct := t.Underlying().(*types.Struct)
		if !isStruct {
			return s.describe(t.Underlying())
		}
		if !s.seen[name] {
			s.seen[name] = true
			for _, f := range s.members(name, fields) {
				s.fields[f.String()] = f
			}
		}
		return name
	default:
		return t.String()
	}
}

func (s *survey) anonymous(t *types.Struct) string {
	var parts []string
	for _, f := range s.members("", t) {
		parts = append(parts, strings.TrimSpace(f.String()))
	}
	return fmt.Sprintf("{%s}", strings.Join(parts, "; "))
}

func marshals(t *types.Named) bool {
	return types.NewMethodSet(types.NewPointer(t)).Lookup(nil, "MarshalJSON") != nil
}

// declares reports whether a struct has a field of its own that hides an embedded one.
func declares(t *types.Struct, name string) bool {
	for i := range t.NumFields() {
		if own, _, _ := strings.Cut(reflect.StructTag(t.Tag(i)).Get("json"), ","); own == name {
			return true
		}
	}
	return false
}

// members flattens embedded structs, as JSON does.
func (s *survey) members(owner string, t *types.Struct) (fields []field) {
	for i := range t.NumFields() {
		v, tag := t.Field(i), reflect.StructTag(t.Tag(i))
		name, options, _ := strings.Cut(tag.Get("json"), ",")
		if inner, isStruct := v.Type().Underlying().(*types.Struct); isStruct && v.Embedded() && name == "" {
			for _, f := range s.members(owner, inner) {
				if f.level = cmp.Or(f.level, tag.Get("level")); !declares(t, f.name) {
					fields = append(fields, f)
				}
			}
		} else if v.Exported() && name != "-" {
			fields = append(fields, field{owner, cmp.Or(name, v.Name()), s.describe(v.Type()), strings.Contains(options, "omit"), tag.Get("level")})
		}
	}
	return fields
}
