package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/skein-fleet/skein/internal/schema"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	opening = "${{"
	// escaped stands for an opening that is only text.
	escaped = "$" + opening
)

var (
	// reference also matches an escape, and an opening that no name follows.
	reference = regexp.MustCompile(`\$\$\{\{|\$\{\{(?:\s*(` + namePattern + `)\s*\}\})?`)
	braced    = regexp.MustCompile(`\$\{\{[^{}\n]*\}\}`)
	// Unicode keeps these two characters for a program's own use.
	hideBraces = strings.NewReplacer("{", "\ufdd0", "}", "\ufdd1")
	showBraces = strings.NewReplacer("\ufdd0", "{", "\ufdd1", "}")
)

// fill returns a value with its variables replaced, as the type of its field f.
func (c *converter) fill(n *yaml.Node, f *schema.Field, path string) *yaml.Node {
	if !strings.Contains(n.Value, opening) || n.Line == 0 { // What --set gave has no line, and is taken as it is.
		return n
	}
	if c.vars == nil {
		c.unreplaced[path] = true
		if found := reference.FindStringSubmatch(n.Value); c.forgotten == nil && found != nil && found[1] != "" {
			c.forgotten = &Problem{Line: n.Line, Field: path, Message: "${{ " + found[1] + " }} stays as text; to replace it, " + validation.VariableHint}
		}
		return n
	}
	filled, err := c.vars.fill(n.Value, f)
	if err != nil {
		if problem := (Problem{Line: n.Line, Field: path, Message: err.Error()}); len(c.unfilled) < 100 {
			c.unfilled = append(c.unfilled, problem)
		}
		return n
	}
	return filled
}

func (v *Variables) fill(written string, f *schema.Field) (*yaml.Node, error) {
	value, err := v.replace(written)
	switch {
	case err != nil:
		return nil, err
	case f == nil:
		return scalar("!!str", value), nil
	case f.Type == "array" || f.Type == "object":
		return nil, errors.New(`a variable is one plain value, never a list or an object; write those out, as in [a, "${{ name }}"]`)
	}
	n, err := typed(value, f)
	if err != nil {
		return nil, fmt.Errorf("%w; correct what is given for %s", err, text.Line(written, 80))
	}
	return n, nil
}

// replace makes one pass, so a variable's value is never searched for others.
func (v *Variables) replace(written string) (string, error) {
	var out strings.Builder
	var missing []string
	for {
		at := reference.FindStringSubmatchIndex(written)
		if at == nil {
			break
		}
		out.WriteString(written[:at[0]])
		switch {
		case written[at[0]:at[1]] == escaped:
			out.WriteString(opening)
		case at[2] < 0:
			return "", errors.New("${{ starts no variable here; write ${{ name }}, or $${{ for the text itself")
		default:
			name := written[at[2]:at[3]]
			value, given := v.values[name]
			if out.WriteString(value); !given && len(missing) < 10 && !slices.Contains(missing, name) {
				missing = append(missing, name)
			}
			v.used[name] = true
		}
		if written = written[at[1]:]; out.Len() > v1.MaxObjectBytes {
			return "", errors.New("with its variables, " + tooLarge)
		}
	}
	if len(missing) > 0 {
		return "", v.lacks(missing)
	}
	return out.String() + written, nil
}

func (v *Variables) lacks(names []string) error {
	subject := "the variable " + names[0] + " has"
	if len(names) > 1 {
		subject = "the variables " + strings.Join(names, ", ") + " have"
	}
	return fmt.Errorf("%s no value; add --var %s=VALUE, or put it in a --var-file%s", subject, names[0], text.Suggest(names[0], slices.Sorted(maps.Keys(v.values))))
}

// below returns the field at a key of an object or a map, or that of a list's items.
func below(f *schema.Field, key string) *schema.Field {
	if f == nil {
		return nil
	}
	if key == "providerConfig" && f.Properties["providerSpec"] != nil {
		key = "providerSpec"
	}
	return cmp.Or(f.Items, f.Values, f.Properties[key])
}

// parse also takes a variable without quotes inside { } or [ ], where YAML would read its braces as its own.
func (v *Variables) parse(source []byte) ([]*yaml.Node, *Problem) {
	roots, problem := parse(source)
	if problem == nil || !braced.Match(source) {
		return roots, problem
	}
	hidden := braced.ReplaceAllStringFunc(string(source), hideBraces.Replace)
	if jsonStart.Match(source) {
		problem.Message += "; in JSON, a variable goes inside quotes"
		return roots, problem
	}
	again, other := parse([]byte(hidden))
	switch {
	case other != nil:
		return roots, other
	case v == nil:
		return roots, &Problem{Line: firstBare(again), Message: "YAML cannot read the ${{ here; " + validation.VariableHint + ", or put text in quotes"}
	}
	for _, root := range again {
		restoreBraces(root)
	}
	return again, nil
}

func restoreBraces(n *yaml.Node) {
	n.Value = showBraces.Replace(n.Value)
	for _, child := range n.Content {
		restoreBraces(child)
	}
}

// firstBare returns the line of the first variable that stands without quotes inside { } or [ ], or 0.
func firstBare(nodes []*yaml.Node) int {
	for _, n := range nodes {
		for _, child := range n.Content {
			if n.Style&yaml.FlowStyle != 0 && child.Style == 0 && showBraces.Replace(child.Value) != child.Value {
				return child.Line
			}
		}
		if line := firstBare(n.Content); line > 0 {
			return line
		}
	}
	return 0
}
