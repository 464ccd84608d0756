package plan_test

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Every time in a case is an offset from noon.
var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func clock(t time.Time) string { return t.Sub(noon).Round(time.Millisecond).String() }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var conditionWord = regexp.MustCompile(`^(\w+)=(True|False)/(\w+)(?:@(.+))?$`)

// set applies words such as Update.Applied or ReadySince=-5s to what target points to.
func set(target any, words []string) {
	v := reflect.ValueOf(target).Elem()
	for _, word := range words {
		if meaning, ok := shorthand[word]; ok {
			set(target, strings.Fields(meaning))
		} else if m := conditionWord.FindStringSubmatch(word); m != nil {
			c := metav1.Condition{Type: m[1], Status: metav1.ConditionStatus(m[2]), Reason: m[3], Message: m[3], LastTransitionTime: metav1.NewTime(noon.Add(-time.Hour))}
			if m[4] != "" {
				c.LastTransitionTime.Time = noon.Add(must(time.ParseDuration(m[4])))
			}
			reach(v, []string{"Conditions"}, func(field reflect.Value) {
				list := field.Addr().Interface().(*[]metav1.Condition)
				*list = append(slices.DeleteFunc(slices.Clone(*list), func(old metav1.Condition) bool { return old.Type == c.Type }), c)
			})
		} else {
			path, value, _ := strings.Cut(word, "=")
			reach(v, strings.Split(path, "."), func(field reflect.Value) { assign(field, value) })
		}
	}
}

// reach copies or makes all that lies on a path, since records share their parts.
func reach(v reflect.Value, path []string, visit func(reflect.Value)) {
	switch {
	case len(path) == 0:
		visit(v)
	case v.Kind() == reflect.Pointer:
		fresh := reflect.New(v.Type().Elem())
		if !v.IsNil() {
			fresh.Elem().Set(v.Elem())
		}
		v.Set(fresh)
		reach(fresh.Elem(), path, visit)
	case v.Kind() == reflect.Slice:
		i, err := strconv.Atoi(path[0])
		if err == nil {
			path = path[1:]
		}
		fresh := reflect.MakeSlice(v.Type(), max(i+1, v.Len()), max(i+1, v.Len()))
		reflect.Copy(fresh, v)
		v.Set(fresh)
		reach(v.Index(i), path, visit)
	case v.Kind() == reflect.Map:
		fresh, key, item := reflect.MakeMap(v.Type()), reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		for k, old := range v.Seq2() {
			fresh.SetMapIndex(k, old)
		}
		if assign(key, strings.ReplaceAll(path[0], "_", ".")); v.MapIndex(key).IsValid() {
			item.Set(v.MapIndex(key))
		}
		reach(item, path[1:], visit)
		fresh.SetMapIndex(key, item)
		v.Set(fresh)
	default:
		route := nearest(v.Type(), path[0])
		reach(v.FieldByName(route[0]), slices.Concat(route[1:], path[1:]), visit)
	}
}

// nearest returns the way to the least deep field of a name.
func nearest(root reflect.Type, name string) []string {
	if name == "Image" && root.Kind() == reflect.Struct && root.Name() != "App" && root.Name() != "Linode" { // An application's is less deep than the instance's.
		if _, own := root.FieldByName(name); !own {
			return append(nearest(root, "ProviderSpec"), "Value", name)
		}
	}
	type step struct {
		t     reflect.Type
		route []string
	}
	for queue := []step{{t: root}}; len(queue) > 0; queue = queue[1:] {
		t, route := queue[0].t, slices.Clip(queue[0].route)
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if t.Kind() != reflect.Struct {
			continue
		}
		if _, ok := t.FieldByName(name); ok {
			return append(route, name)
		}
		for f := range t.Fields() {
			if f.IsExported() {
				queue = append(queue, step{f.Type, append(route, f.Name)})
			}
		}
	}
	panic(fmt.Sprintf("%s has no field %s", root, name))
}

func assign(v reflect.Value, text string) {
	if v.SetZero(); text == "none" {
		return
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch target := v.Addr().Interface().(type) {
	case *time.Time:
		*target = noon.Add(must(time.ParseDuration(text)))
	case *metav1.Time, *metav1.MicroTime:
		assign(v.Field(0), text)
	case *time.Duration, *v1.Duration:
		v.SetInt(int64(must(time.ParseDuration(text))))
	case *intstr.IntOrString:
		*target = intstr.Parse(text)
	case *bool:
		*target = text != "false"
	default:
		switch {
		case strings.HasPrefix(text, `"`):
			v.SetString(must(strconv.Unquote(text)))
		case v.Kind() == reflect.String:
			v.SetString(strings.ReplaceAll(text, "_", " "))
		case v.Kind() == reflect.Slice:
			for item := range strings.SplitSeq(text, ",") {
				v.Grow(1)
				v.SetLen(v.Len() + 1)
				assign(v.Index(v.Len()-1), item)
			}
		case text != "":
			must(fmt.Sscan(text, target))
		}
	}
}

// fields has a record's values that are not zero, by path.
type fields map[string]string

func flatten(record any) fields {
	f := fields{}
	f.add("", reflect.ValueOf(record))
	return f
}

func (f fields) add(path string, v reflect.Value) {
	if v.IsZero() {
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.Elem().IsZero() {
			f[path] = "zero"
		}
		f.add(path, v.Elem())
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.String {
			f[path] = strings.Join(v.Interface().([]string), ",")
			return
		}
		for i, item := range v.Seq2() {
			f.add(fmt.Sprint(path, ".", i), item)
		}
	case reflect.Map:
		for key, item := range v.Seq2() {
			f.add(fmt.Sprint(path, ".", key), item)
		}
	case reflect.Struct:
		f.addStruct(path, v)
	default:
		f[path] = fmt.Sprint(v)
	}
}

func (f fields) addStruct(path string, v reflect.Value) {
	switch value := v.Interface().(type) {
	case time.Time:
		f[path] = clock(value)
	case metav1.Condition:
		f[value.Type] = string(value.Status) + "/" + value.Reason
	default:
		for i := range v.NumField() {
			value := v.Field(i)
			if value.IsZero() {
				continue
			}
			if field := v.Type().Field(i); field.Anonymous || field.Name == "Status" && value.Kind() == reflect.Struct || field.Name == "Time" {
				f.add(path, value)
			} else if field.IsExported() {
				f.add(strings.TrimPrefix(path+"."+field.Name, "."), value)
			}
		}
	}
}

// routine matches what is told otherwise, what follows from the rest, and what the simulation checks at every step.
var routine = regexp.MustCompile(`^(Kind|APIVersion|Name|UID|ResourceVersion|ObservedGeneration|\w+Timestamp|OwnerReferences.*|Labels\.skein.*|Waiting.*|\w*Replicas|Revision|` +
	`Available|Rollout|.*Readiness.*\.(FailureThreshold|Period|Timeout)|Revisions.*\.(Hash|Changes.*|CreatedAt|Template.*)|Revision\.(Live|Labels)|Label|Tag|Fleet.*|Create\.(Region|Image|Tags|Hostname)|Balancer\..*|Autoscale\.(At|Metrics.*)|Metrics|.*\.(Message|Label))$`)

// long matches hashes, and words that an Event repeats.
var long = regexp.MustCompile(`(InPlace|Converge|Rerun|ReadyRevision|Blame|Revisions.*Failed)$`)

// since lists what differs from an earlier state, with a "-" before what is cleared.
func (f fields) since(old fields) string {
	var words []string
	for _, path := range slices.Sorted(maps.Keys(f)) {
		if value := f[path]; value != old[path] && !routine.MatchString(path) {
			if long.MatchString(path) {
				value = "*"
			}
			words = append(words, strings.TrimSuffix(path+"="+value, "=true"))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(old)) {
		if _, kept := f[path]; !kept && !routine.MatchString(path) && !slices.ContainsFunc(words, func(w string) bool { return strings.HasPrefix(w, path+".") }) {
			words = append(words, "-"+path)
		}
	}
	return strings.Join(words, " ")
}
