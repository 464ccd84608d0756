package limits

import (
	"reflect"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/internal/text"
)

// Clip cuts each text in a value to one clean line of a length, and each map
// and list to a number of entries. It is for what cannot be refused.
func Clip[T any](value *T, length, entries int) {
	clipper{length, entries}.clip(reflect.ValueOf(value))
}

type clipper struct{ length, entries int }

func (c clipper) clip(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		c.clip(v.Elem())
	case reflect.String:
		v.SetString(text.Line(v.String(), c.length))
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				c.clip(value)
			}
		}
	case reflect.Slice:
		if v.Len() > c.entries { // A copy, so that the rest can be freed.
			v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v.Slice(0, c.entries)))
		}
		for i := range v.Len() {
			c.clip(v.Index(i))
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for i, key := range keys {
			var kept reflect.Value // The zero Value deletes.
			if i < c.entries && text.Line(key.String(), c.length) == key.String() {
				kept = reflect.New(v.Type().Elem()).Elem()
				kept.Set(v.MapIndex(key))
				c.clip(kept)
			}
			v.SetMapIndex(key, kept)
		}
	}
}
