package linodesim

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// field is something that X-Filter can name.
type field[T any] struct {
	values  func(T) []string
	equal   func(have, want string) bool // nil: exact
	numeric bool
}

type fields[T any] map[string]field[T]

func textField[T any](get func(T) string) field[T] {
	return field[T]{values: func(item T) []string { return []string{get(item)} }}
}

func tagField[T any](s *Sim, tags func(T) []string) field[T] {
	if s.opts.Switches.LooseTagFilter {
		return field[T]{values: tags, equal: containsFold}
	}
	return field[T]{values: tags, equal: strings.EqualFold}
}

// filterError is worded as Linode words it.
type filterError string

func (e filterError) Error() string { return string(e) }

const errMalformedFilter = filterError("Invalid filter")

type clauses map[string]json.RawMessage

// apply returns the items that an X-Filter header selects, in its order.
func (by fields[T]) apply(header string, items []T) ([]T, error) {
	if header == "" {
		return items, nil
	}
	var top clauses
	if json.Unmarshal([]byte(header), &top) != nil {
		return nil, errMalformedFilter
	}
	orderBy, direction := scalar(top["+order_by"]), scalar(top["+order"])
	delete(top, "+order_by")
	delete(top, "+order")
	keep, err := by.compile(top)
	if err != nil {
		return nil, err
	}
	items = slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
	if orderBy == "" && direction == "" {
		return items, nil
	}
	f, known := by[orderBy]
	if !known || !slices.Contains([]string{"", "asc", "desc"}, direction) {
		return nil, filterError("Cannot order by " + orderBy)
	}
	slices.SortStableFunc(items, func(a, b T) int { return slices.CompareFunc(f.values(a), f.values(b), f.compare) })
	if direction == "desc" {
		slices.Reverse(items)
	}
	return items, nil
}

func (by fields[T]) compile(all clauses) (func(T) bool, error) {
	var tests []func(T) bool
	for key, raw := range all {
		test, err := by.clause(key, raw)
		if err != nil {
			return nil, err
		}
		tests = append(tests, test)
	}
	return every(tests), nil
}

func (by fields[T]) clause(key string, raw json.RawMessage) (func(T) bool, error) {
	if f, known := by[key]; known {
		return f.condition(raw)
	}
	if key != "+and" && key != "+or" {
		return nil, filterError("Cannot filter on " + key)
	}
	var branches []clauses
	if json.Unmarshal(raw, &branches) != nil {
		return nil, errMalformedFilter
	}
	var tests []func(T) bool
	for _, branch := range branches {
		test, err := by.compile(branch)
		if err != nil {
			return nil, err
		}
		tests = append(tests, test)
	}
	if key == "+and" {
		return every(tests), nil
	}
	return func(item T) bool {
		return slices.ContainsFunc(tests, func(test func(T) bool) bool { return test(item) })
	}, nil
}

func (f field[T]) condition(raw json.RawMessage) (func(T) bool, error) {
	var operators clauses
	if json.Unmarshal(raw, &operators) != nil {
		operators = clauses{"": raw}
	}
	var tests []func(T) bool
	for operator, operand := range operators {
		holds, known := f.operator(operator, scalar(operand))
		if !known {
			return nil, errMalformedFilter
		}
		tests = append(tests, func(item T) bool { return slices.ContainsFunc(f.values(item), holds) })
	}
	return every(tests), nil
}

func (f field[T]) operator(name, want string) (holds func(have string) bool, known bool) {
	equal := func(have string) bool { return have == want || (f.equal != nil && f.equal(have, want)) }
	holds, known = map[string]func(string) bool{
		"":          equal,
		"+neq":      func(have string) bool { return !equal(have) },
		"+contains": func(have string) bool { return containsFold(have, want) },
		"+gt":       func(have string) bool { return f.compare(have, want) > 0 },
		"+gte":      func(have string) bool { return f.compare(have, want) >= 0 },
		"+lt":       func(have string) bool { return f.compare(have, want) < 0 },
		"+lte":      func(have string) bool { return f.compare(have, want) <= 0 },
	}[name]
	return holds, known
}

func (f field[T]) compare(a, b string) int {
	if f.numeric {
		return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
	}
	return strings.Compare(a, b)
}

func every[T any](tests []func(T) bool) func(T) bool {
	return func(item T) bool {
		return !slices.ContainsFunc(tests, func(test func(T) bool) bool { return !test(item) })
	}
}

// scalar returns a JSON string's value, or the text of a number.
func scalar(raw json.RawMessage) string {
	var text string
	if json.Unmarshal(raw, &text) == nil {
		return text
	}
	return string(raw)
}

func containsFold(have, want string) bool {
	return strings.Contains(strings.ToLower(have), strings.ToLower(want))
}

func (s *Sim) instanceFields() fields[*instance] {
	label := textField(func(in *instance) string { return in.Label })
	if s.opts.Switches.LabelsIgnoreCase {
		label.equal = strings.EqualFold
	}
	id := textField(func(in *instance) string { return strconv.Itoa(in.ID) })
	id.numeric = true
	return fields[*instance]{
		"id":     id,
		"label":  label,
		"tags":   tagField(s, func(in *instance) []string { return in.Tags }),
		"region": textField(func(in *instance) string { return in.Region }),
		"image":  textField(func(in *instance) string { return in.Image }),
		"group":  textField(func(*instance) string { return "" }),
		"ipv4":   {values: (*instance).ipv4},
	}
}
