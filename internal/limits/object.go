package limits

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

const (
	maxEntries = 1000
	maxLabels  = 200
	maxText    = 64 << 10
	// maxSpec is low because each machine holds a copy of its template.
	maxSpec = 256 << 10
)

// Excess is a part of a value that is past its limit.
type Excess struct {
	// Path is in the form of a manifest's, such as spec.template.metadata.labels.
	Path        string
	Size, Limit int
	Unit        string
}

func (e Excess) String() string {
	return fmt.Sprintf("has %d %s; the most is %d", e.Size, e.Unit, e.Limit)
}

// Exceeded returns each map, list and text of an object or a request that is too large, sorted.
func Exceeded[T any](value T) []Excess {
	var found excesses
	found.walk(reflect.ValueOf(value), nil)
	slices.SortFunc(found, func(a, b Excess) int { return strings.Compare(a.Path, b.Path) })
	return found
}

type excesses []Excess

// path is joined only for an excess, which is rare.
type path []string

func (es *excesses) check(at path, size, limit int, unit string) (fits bool) {
	if size > limit {
		*es = append(*es, Excess{strings.TrimPrefix(strings.Join(at, ""), "."), size, limit, unit})
	}
	return size <= limit
}

// walk returns roughly how many bytes of JSON the parts of v that fit would take.
func (es *excesses) walk(v reflect.Value, at path) (size int) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return es.walk(v.Elem(), at)
	case reflect.String:
		if es.check(at, v.Len(), maxText, "bytes") {
			size = v.Len()
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 { // A Secret's value, or JSON that is checked when it is read.
			return v.Len()
		}
		if es.check(at, v.Len(), maxEntries, "entries") {
			for i := range v.Len() {
				size += es.walk(v.Index(i), append(at, fmt.Sprintf("[%d]", i)))
			}
		}
	case reflect.Map:
		size = es.entries(v, at)
	case reflect.Struct:
		size = es.fields(v, at)
	}
	return size + len(`"",`)
}

func (es *excesses) entries(v reflect.Value, at path) (size int) {
	limit, name := maxEntries, at[len(at)-1]
	if name == ".labels" {
		limit = maxLabels
	}
	if !es.check(at, v.Len(), limit, "entries") {
		return 0
	}
	for key, value := range v.Seq2() {
		size += es.walk(key, at)
		if name == ".annotations" { // They hold whole manifests, and have a limit between them.
			size += value.Len()
		} else {
			size += es.walk(value, append(at, fmt.Sprintf("[%.100v]", key)))
		}
	}
	return size
}

func (es *excesses) fields(v reflect.Value, at path) (size int) {
	for field, value := range v.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case !field.IsExported() || value.IsZero():
		case name == "status" || name == "userData": // Skein writes the one, and the other has Linode's limit.
		case name == "" && field.Anonymous:
			size += es.walk(value, at)
		default:
			inner := append(at, "."+cmp.Or(name, field.Name))
			n := es.walk(value, inner)
			if size += len(name) + n; name == "spec" && len(at) == 0 {
				es.check(inner, n, maxSpec, "bytes")
			}
		}
	}
	return size
}
