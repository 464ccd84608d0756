package validation

import (
	"encoding/json"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// maxEntries bounds a list of objects, each of which costs far more memory than its "{}".
const maxEntries = 10000

func (d *decoder) value(path *field.Path, raw []byte, v reflect.Value) {
	if string(raw) == "null" && v.Type() == reflect.TypeFor[*v1.Slots]() {
		d.Invalid(path, "has no value, so it is unclear whether the fleet has slots; write `slots: {}` for slots that own nothing, or remove it")
	}
	if string(raw) == "null" || d.full() {
		return
	}
	optional := v.Kind() == reflect.Pointer
	if optional {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch target := v.Addr().Interface().(type) {
	case *v1.Duration:
		d.duration(path, raw, target, optional)
	case json.Unmarshaler, *[]byte:
		d.scalar(path, raw, v)
	default:
		switch {
		case v.Kind() == reflect.Struct && raw[0] == '{':
			d.fields(path, raw, v)
			d.emptyValues(path, raw, v)
		case v.Kind() == reflect.Map && raw[0] == '{':
			d.entries(path, raw, v)
		case v.Kind() == reflect.Slice && raw[0] == '[':
			d.list(path, raw, v)
		default:
			d.scalar(path, raw, v)
		}
	}
}

func (d *decoder) unreadable(path *field.Path, detail string) {
	d.add(field.ErrorTypeTypeInvalid, path, detail)
	d.unread = append(d.unread, path.String())
}

func (d *decoder) duration(path *field.Path, raw []byte, out *v1.Duration, optional bool) {
	if raw[0] == '{' || raw[0] == '[' || len(raw) > 64 {
		d.unreadable(path, "must be a duration, such as 30s, 5m or 1h30m")
		return
	}
	if err := out.UnmarshalJSON(raw); err != nil {
		d.unreadable(path, err.Error())
		return
	}
	// Zero is how an absent duration is stored. Someone who writes it means
	// "at once" or "never", and must not get the default unawares.
	if *out == 0 && !optional && !strings.HasSuffix(path.String(), ".driftCheck") {
		d.unreadable(path, "must be longer than zero; leave it out for the default")
	}
}

func (d *decoder) scalar(path *field.Path, raw []byte, v reflect.Value) {
	if json.Unmarshal(raw, v.Addr().Interface()) != nil {
		d.unreadable(path, mismatch(raw, v))
	}
}

// mismatch describes a value of the wrong type without quoting it.
func mismatch(raw []byte, v reflect.Value) string {
	got := "a number"
	switch raw[0] {
	case '{':
		got = "an object"
	case '[':
		got = "a list"
	case '"':
		got = "text"
	case 't', 'f':
		got = "true or false"
	}
	switch v.Interface().(type) {
	case []byte:
		return "must be base64; put plain text under stringData"
	case intstr.IntOrString:
		return "must be a whole number or a percentage, such as 25%"
	}
	_, isTime := v.Addr().Interface().(json.Unmarshaler)
	switch kind := v.Kind(); {
	case isTime:
		return "must be a time, such as 2026-01-02T15:04:05Z"
	case kind == reflect.String && raw[0] != '{' && raw[0] != '[':
		return "must be text, not " + got + "; put it in quotes"
	case kind == reflect.String:
		return "must be text, not " + got
	case kind == reflect.Bool:
		return "must be true or false, not " + got
	case kind == reflect.Slice:
		return "must be a list, such as [a, b], not " + got
	case kind == reflect.Struct || kind == reflect.Map:
		return "must be an object of keys and values, not " + got
	case kind == reflect.Float64:
		return "must be a number, such as 60 or 4.5, without quotes or a unit"
	case got == "a number":
		return "must be a whole number, and not a huge one"
	case got == "text":
		return "must be a whole number, without quotes or leading zeros"
	default:
		return "must be a whole number, not " + got
	}
}

// fields walks the JSON and the Go value together, because encoding/json stops
// at the first mistake and matches names in any case.
func (d *decoder) fields(path *field.Path, raw []byte, v reflect.Value) {
	known := layoutOf(v.Type())
	for key, value := range d.distinct(raw, func(key string) *field.Path { return path.Child(key) }) {
		if i := slices.Index(known.names, key); i >= 0 {
			d.value(path.Child(key), value, v.FieldByIndex(known.indexes[i]))
			continue
		}
		near := text.Nearest(key, known.names)
		if near == "" {
			d.Forbidden(path.Child(key), "unknown field; those allowed here are "+strings.Join(known.names, ", "))
			continue
		}
		d.Forbidden(path.Child(key), fmt.Sprintf("unknown field; did you mean %q?", near))
		d.unread = append(d.unread, path.Child(near).String())
	}
}

func (d *decoder) entries(path *field.Path, raw []byte, v reflect.Value) {
	v.Set(reflect.MakeMap(v.Type()))
	for key, value := range d.distinct(raw, path.Key) {
		if !d.fits(path, v) {
			return
		}
		elem := reflect.New(v.Type().Elem()).Elem()
		d.element(path.Key(key), value, elem)
		v.SetMapIndex(reflect.ValueOf(key), elem)
	}
}

func (d *decoder) list(path *field.Path, raw []byte, v reflect.Value) {
	v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	for _, value := range members(raw) {
		if !d.fits(path, v) {
			return
		}
		i := v.Len()
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		d.element(path.Index(i), value, v.Index(i))
	}
}

func (d *decoder) fits(path *field.Path, v reflect.Value) bool {
	if v.Len() >= maxEntries && v.Type().Elem().Kind() == reflect.Struct {
		d.unreadable(path, fmt.Sprintf("has more than %d entries", maxEntries))
		return false
	}
	return !d.full()
}

func (d *decoder) element(path *field.Path, raw []byte, v reflect.Value) {
	if string(raw) == "null" {
		d.unreadable(path, `is empty; give it a value, or "" for empty text, or remove it`)
	}
	d.value(path, raw, v)
}

// distinct yields an object's members, and reports repeated keys instead of yielding them.
func (d *decoder) distinct(raw []byte, at func(key string) *field.Path) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		seen := map[string]bool{}
		for key, value := range members(raw) {
			if seen[key] {
				d.Invalid(at(key), "repeated key; keep only one")
			} else if d.full() || !yield(key, value) {
				return
			}
			seen[key] = true
		}
	}
}

// layout lists a struct's JSON fields, with those of inlined structs.
type layout struct {
	names   []string
	indexes [][]int
}

var layouts sync.Map

func layoutOf(t reflect.Type) *layout {
	if cached, ok := layouts.Load(t); ok {
		return cached.(*layout)
	}
	l := new(layout)
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name != "" {
			l.names = append(l.names, name)
			l.indexes = append(l.indexes, f.Index)
			continue
		}
		inner := layoutOf(f.Type)
		l.names = append(l.names, inner.names...)
		for _, index := range inner.indexes {
			l.indexes = append(l.indexes, slices.Concat(f.Index, index))
		}
	}
	layouts.Store(t, l)
	return l
}
