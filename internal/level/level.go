// Package level owns the struct tag that says from which cluster level a field
// exists: `level:"2"`. A server of an earlier level would drop such a field, so
// it is neither stored nor sent until the cluster has reached that level.
// `empty:"3"` says the same of a list that is given and empty, and a Level
// method says it of a value.
package level

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The levels. A release reads and writes every level up to its own.
const (
	First  = 1
	Second = 2
	Third  = 3
	Newest = Third
	// Oldest is the previous release. Programs from before it are not supported, though what they stored still opens.
	Oldest = Newest - 1
)

// Of returns the level from which a field exists.
func Of(field reflect.StructField) int {
	n, _ := strconv.Atoi(field.Tag.Get("level")) // Without the tag, it has always existed.
	return max(n, First)
}

// ofEmpty returns the level from which an empty list differs from a missing one.
func ofEmpty(field reflect.StructField) int {
	n, _ := strconv.Atoi(field.Tag.Get("empty")) // Without the tag, it never does.
	return n
}

// leveled is a type of field to which a later level added values.
type leveled interface{ Level() int }

func isLeveled(t reflect.Type) bool {
	return t.Kind() == reflect.String && t.Implements(reflect.TypeFor[leveled]())
}

var highestByType sync.Map // of reflect.Type to int

// highest returns the latest level of any field that a type can hold.
func highest(t reflect.Type) int {
	n, known := highestByType.Load(t)
	if !known {
		n, _ = highestByType.LoadOrStore(t, search(t, map[reflect.Type]bool{}))
	}
	return n.(int)
}

func search(t reflect.Type, seen map[reflect.Type]bool) int {
	n := First
	if seen[t] {
		return n
	}
	if isLeveled(t) {
		return Newest
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface:
		return Newest
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return search(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() {
				n = max(n, Of(field), ofEmpty(field), search(field.Type, seen))
			}
		}
	}
	return n
}

// Fit returns value without what a level lacks, and the JSON path of each field
// that it left out. It copies only what it has to, and never changes value.
func Fit[T any](value T, level int) (T, []string) {
	if level >= Newest {
		return value, nil
	}
	f := fitter{level: level}
	if fitted, changed := f.fit(reflect.ValueOf(&value).Elem(), ""); changed {
		slices.Sort(f.dropped)
		return fitted.Interface().(T), f.dropped
	}
	return value, nil
}

// Beyond returns the JSON path of each field of value that is set, and that a level lacks.
func Beyond[T any](value T, level int) []string {
	_, paths := Fit(value, level)
	return paths
}

// Least returns the lowest level that holds all of value.
func Least[T any](value T) int {
	at := First
	for len(Beyond(value, at)) > 0 {
		at++
	}
	return at
}

type fitter struct {
	level   int
	dropped []string
}

func (f *fitter) fit(v reflect.Value, path string) (fitted reflect.Value, changed bool) {
	if highest(v.Type()) <= f.level || v.IsZero() {
		return v, false
	}
	edit := sync.OnceValue(func() reflect.Value {
		fitted, changed = shallowCopy(v), true
		return fitted
	})
	switch v.Kind() {
	case reflect.Interface:
		return f.fit(v.Elem(), path)
	case reflect.Pointer:
		if elem, ok := f.fit(v.Elem(), path); ok {
			return elem.Addr().Convert(v.Type()), true
		}
	case reflect.Slice:
		for i := range v.Len() {
			if elem, ok := f.fit(v.Index(i), fmt.Sprintf("%s[%d]", path, i)); ok {
				edit().Index(i).Set(elem)
			}
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			if elem, ok := f.fit(value, fmt.Sprintf("%s[%v]", path, key)); ok {
				edit().SetMapIndex(key, elem)
			}
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if !field.IsExported() || value.IsZero() {
				continue
			}
			needed := Of(field)
			if isEmpty(value) {
				needed = ofEmpty(field)
			} else if isLeveled(field.Type) {
				needed = max(needed, value.Interface().(leveled).Level())
			}
			if needed > f.level {
				f.dropped = append(f.dropped, child(path, field))
				edit().FieldByIndex(field.Index).SetZero()
			} else if elem, ok := f.fit(value, child(path, field)); ok {
				edit().FieldByIndex(field.Index).Set(elem)
			}
		}
	}
	return fitted, changed
}

func isEmpty(v reflect.Value) bool {
	return (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
}

func shallowCopy(v reflect.Value) reflect.Value {
	c := reflect.New(v.Type()).Elem()
	switch v.Kind() {
	case reflect.Slice:
		c.Set(reflect.AppendSlice(c, v))
	case reflect.Map:
		c.Set(reflect.MakeMap(v.Type()))
		for key, value := range v.Seq2() {
			c.SetMapIndex(key, value)
		}
	default:
		c.Set(v)
	}
	return c
}

func child(path string, field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	if name == "" && field.Anonymous {
		return path
	}
	return strings.TrimPrefix(path+"."+cmp.Or(name, field.Name), ".")
}

// Advice follows the name of something that a cluster's level does not allow yet.
func Advice(behind []string) string {
	if len(behind) == 0 {
		return "is off until the leader has seen that every server is upgraded; try again in a moment"
	}
	return "needs newer servers; " + NextStep(behind)
}

// NextStep says how to let the level rise.
func NextStep(behind []string) string {
	switch len(behind) {
	case 0:
		return "they all are, so wait a moment"
	case 1:
		return "upgrade skein-controld on " + behind[0]
	}
	return "upgrade skein-controld on " + strings.Join(behind[:len(behind)-1], ", ") + " and " + behind[len(behind)-1]
}
