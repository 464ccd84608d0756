// Package kinds holds what the server and the command both know of each kind:
// its defaults, its checks, its columns, and the objects that it uses.
package kinds

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/table"
	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Kind is the rules of one kind. Any function but cells may be nil.
type Kind struct {
	// Resource is filled in from package v1.
	v1.Resource
	// defaults must be idempotent.
	defaults func(v1.Object) (warnings []string)
	// check judges all that needs no live state, apart from the metadata.
	check func(r *validation.Report, spec *field.Path, o v1.Object)
	cells func(v1.Object, table.Common) []table.Cell
	// Uses lists the objects that one refers to, which cannot be deleted meanwhile.
	Uses func(v1.Object) []Use
	// DeleteOrder is higher than that of each kind that uses this one.
	DeleteOrder int
}

// Shared reports whether manifests declare the kind, and it belongs to no one fleet.
func (k Kind) Shared() bool { return k.Declared && !k.Owner }

var owner = Kind{
	defaults: func(o v1.Object) []string { return validation.DefaultOwner(o.(v1.Owner)) },
	check:    func(r *validation.Report, spec *field.Path, o v1.Object) { r.Owner(spec, o.(v1.Owner)) },
	cells:    table.Owner,
	Uses:     ownerUses,
}

var all = map[string]Kind{
	v1.KindMachinePool:       owner,
	v1.KindMachineDeployment: owner,
	v1.KindMachineSet:        owner,
	v1.KindMachine:           {cells: table.Machine, Uses: func(o v1.Object) []Use { return files(&o.(*v1.Machine).Spec.TemplateSpec) }},
	v1.KindSlot:              {cells: table.Slot, DeleteOrder: 1},
	v1.KindNotifier:          {defaults: defaultNotifier, check: checkNotifier, cells: notifierCells, Uses: notifierUses},
	v1.KindJob:               job,
	v1.KindMachineClass: {
		defaults: func(o v1.Object) []string {
			spec := &o.(*v1.MachineClass).Spec
			return validation.DefaultProvider(o, "spec", &spec.ProviderSpec, &spec.ProviderConfig)
		},
		check:       func(r *validation.Report, spec *field.Path, o v1.Object) { r.Class(spec, &o.(*v1.MachineClass).Spec) },
		cells:       table.Class,
		DeleteOrder: 1,
	},
	v1.KindConfigBundle: {
		defaults: func(o v1.Object) []string { validation.DefaultBundle(&o.(*v1.ConfigBundle).Spec); return nil },
		check:    func(r *validation.Report, spec *field.Path, o v1.Object) { r.Bundle(spec, &o.(*v1.ConfigBundle).Spec) },
		cells: func(o v1.Object, c table.Common) []table.Cell {
			b := o.(*v1.ConfigBundle).Spec
			return []table.Cell{c.Name, table.Plain("Engine", string(b.Engine)), table.Plain("Digest", fmt.Sprintf("%.19s", b.Digest)), c.Age, table.Wide("Setup", strings.Join(b.Setup, " "))}
		},
		DeleteOrder: 1,
	},
	v1.KindSecret: {
		defaults: func(o v1.Object) []string { validation.DefaultSecret(o.(*v1.Secret)); return nil },
		check: func(r *validation.Report, _ *field.Path, o v1.Object) {
			for _, key := range slices.Sorted(maps.Keys(o.(*v1.Secret).Data)) {
				r.SecretKey(field.NewPath("data").Key(key), key)
			}
		},
		cells: func(o v1.Object, c table.Common) []table.Cell {
			return []table.Cell{c.Name, table.Plain("Keys", strings.Join(o.(*v1.Secret).Status.Keys, ",")), c.Age}
		},
		DeleteOrder: 1,
	},
	v1.KindConfigRun: {
		defaults:    func(o v1.Object) []string { validation.DefaultRun(&o.(*v1.ConfigRun).Spec); return nil },
		check:       func(r *validation.Report, spec *field.Path, o v1.Object) { r.Run(spec, &o.(*v1.ConfigRun).Spec) },
		cells:       table.Run,
		DeleteOrder: 1,
	},
	v1.KindEvent: {
		cells: func(o v1.Object, c table.Common) []table.Cell {
			e := o.(*v1.Event)
			return []table.Cell{table.Plain("Time", e.CreationTimestamp.UTC().Format(time.RFC3339)), c.Age, table.Plain("Type", e.Type), table.Plain("Reason", e.Reason), table.Plain("Object", e.InvolvedObject.String()),
				table.Wide("User", e.User), table.Plain("Message", e.Message), table.Wide("Name", e.Name)}
		},
	},
}

func init() {
	for _, r := range v1.Resources() {
		kind := all[r.Kind]
		kind.Resource = r
		all[r.Kind] = kind
	}
}

// Where names the kinds that keep accepts, in the order of v1.Resources.
func Where(keep func(Kind) bool) []string {
	names := each.Map(v1.Resources(), func(r v1.Resource) string { return r.Kind })
	return each.Where(names, func(name string) bool { return keep(Of(name)) })
}

// Of returns the rules of a kind.
func Of(kind string) Kind { return all[kind] }

// NameOf returns an object's kind, even if its own fields do not give it.
func NameOf(o v1.Object) string { return reflect.TypeOf(o).Elem().Name() }

var specPath = field.NewPath("spec")

// Read decodes, defaults and validates one object. The object is nil if its kind is unknown.
func Read(data []byte) (o v1.Object, warnings []string, errs field.ErrorList) {
	return validation.Read(data, Default, Validate)
}

// Default writes the defaults into o.
func Default(o v1.Object) (warnings []string) {
	if fill := Of(NameOf(o)).defaults; fill != nil {
		return fill(o)
	}
	return nil
}

// Validate checks everything about a defaulted object that needs no live state.
func Validate(o v1.Object) field.ErrorList {
	r := new(validation.Report)
	r.Metadata(o)
	if check := Of(NameOf(o)).check; check != nil {
		check(r, specPath, o)
	}
	return r.Errors()
}
