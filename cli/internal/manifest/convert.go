package manifest

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/skein-fleet/skein/internal/schema"
	"github.com/skein-fleet/skein/internal/syntax"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// maxIndexed bounds the line index. A field past it is reported at its parent's line.
const maxIndexed = 20000

// converter writes a YAML tree as JSON and notes each field's line. It keeps
// repeated keys, for validation to report.
type converter struct {
	out   []byte
	lines map[string]int
	// steps counts the work of merges, which can be vast while writing nothing.
	steps   int
	aliased bool
	vars    *Variables
	// unfilled has a problem for each value whose variables could not be replaced.
	unfilled []Problem
	// unreplaced has the paths whose values look like variables, if none were given.
	unreplaced map[string]bool
	// forgotten is the first of those that names a variable.
	forgotten *Problem
}

func (c *converter) withinLimits(n *yaml.Node, depth int) error {
	c.steps++
	switch {
	case depth > v1.MaxNesting+1:
		return Problem{Line: n.Line, Message: syntax.TooDeep}
	case max(len(c.out), c.steps) <= v1.MaxObjectBytes:
		return nil
	case c.aliased:
		return Problem{Line: c.lines[""], Message: "aliases expand this object past the limit of 1 MiB"}
	}
	return Problem{Line: c.lines[""], Message: tooLarge}
}

func (c *converter) resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		c.aliased = true
		return n.Alias
	}
	return n
}

// value writes n, whose place in the schema is f. That may be nil.
func (c *converter) value(n *yaml.Node, f *schema.Field, path string, depth int) error {
	n = c.resolve(n)
	if err := c.withinLimits(n, depth); err != nil {
		return err
	}
	switch n.Kind {
	case yaml.MappingNode:
		pairs, err := c.pairs(n, depth)
		if err != nil {
			return err
		}
		c.out = append(c.out, '{')
		for _, p := range pairs {
			if c.vars != nil && strings.Contains(p.key.Value, opening) {
				return Problem{Line: p.key.Line, Field: path, Message: "a variable can stand only in a value; write the key out"}
			}
			c.text(p.key.Value)
			c.out = append(c.out, ':')
			if err := c.child(p.value, below(f, p.key.Value), path, p.key.Value, p.key.Line, depth); err != nil {
				return err
			}
		}
		c.out = append(bytes.TrimSuffix(c.out, []byte(",")), '}')
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		for i, item := range n.Content {
			if err := c.child(item, below(f, ""), path, strconv.Itoa(i), item.Line, depth); err != nil {
				return err
			}
		}
		c.out = append(bytes.TrimSuffix(c.out, []byte(",")), ']')
	default:
		return c.scalar(c.fill(n, f, path), path)
	}
	return nil
}

func (c *converter) child(n *yaml.Node, f *schema.Field, parent, key string, line, depth int) error {
	path := parent
	if len(parent)+len(key) < 400 {
		path = strings.TrimPrefix(parent+"."+key, ".")
		if len(c.lines) < maxIndexed {
			c.lines[path] = line
		}
	}
	err := c.value(n, f, path, depth+1)
	c.out = append(c.out, ',')
	return err
}

type pair struct{ key, value *yaml.Node }

// pairs returns a mapping's own entries, then those that "<<" merges in and it lacks.
func (c *converter) pairs(n *yaml.Node, depth int) ([]pair, error) {
	var pairs []pair
	var merged []*yaml.Node
	seen := map[string]bool{}
	for i := 0; i < len(n.Content); i += 2 {
		key, value := c.resolve(n.Content[i]), n.Content[i+1]
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, Problem{Line: key.Line, Message: "a key must be text; put a value that starts with {{ in quotes"}
		case key.Tag != "!!merge":
			pairs, seen[key.Value] = append(pairs, pair{key, value}), true
		case value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		default:
			merged = append(merged, value)
		}
	}
	c.steps += len(pairs)
	for _, source := range merged {
		if source = c.resolve(source); source.Kind != yaml.MappingNode {
			return nil, Problem{Line: n.Line, Message: "<< can merge only objects"}
		}
		if err := c.withinLimits(source, depth); err != nil {
			return nil, err
		}
		inherited, err := c.pairs(source, depth+1)
		if err != nil {
			return nil, err
		}
		for _, p := range inherited {
			if !seen[p.key.Value] {
				pairs, seen[p.key.Value] = append(pairs, p), true
			}
		}
	}
	return pairs, nil
}

func (c *converter) scalar(n *yaml.Node, path string) error {
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		c.out = append(c.out, "null"...)
	case tag == "!!bool":
		c.out = strconv.AppendBool(c.out, strings.EqualFold(n.Value, "true"))
	case (tag == "!!int" || tag == "!!float") && isNumber(n.Value):
		c.out = append(c.out, n.Value...)
	case !strings.HasPrefix(tag, "!!"):
		return Problem{Line: n.Line, Field: path, Message: "YAML reads a leading ! as a tag; put the value in quotes"}
	default:
		// This includes 010 and 0x10, which YAML would silently read as 8 and 16.
		c.text(n.Value)
	}
	return nil
}

func isNumber(s string) bool {
	return strings.Trim(s, "0123456789+-.eE") == "" && json.Valid([]byte(s))
}

func (c *converter) text(s string) {
	buf := bytes.NewBuffer(c.out)
	enc := json.NewEncoder(buf)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(s) // a string always encodes
	c.out = bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}
