package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/schema"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// override returns an object's tree with every override that reaches it, and the argument behind each path that they set.
func (r *reader) override(n *yaml.Node) (_ *yaml.Node, origins map[string]string) {
	if len(r.overrides) == 0 {
		return n, nil
	}
	ref, origins := v1.Ref{Kind: textAt(n, "kind"), Name: textAt(n, "metadata", "name")}, map[string]string{}
	if r.vars != nil {
		ref.Name, _ = r.vars.replace(ref.Name) // Converting the object reports it.
	}
	if !kinds.Of(ref.Kind).Declared {
		return n, nil // Validation says so.
	}
	for i, o := range r.overrides {
		steps, f, lack := o.follow(ref.Kind)
		if lack != nil || o.target != (v1.Ref{}) && o.target != ref {
			continue
		}
		r.reached[i] = true
		value, err := typed(o.value, f)
		if err == nil {
			value, err = graft(n, steps, value)
		}
		if err == nil {
			n, origins[strings.Join(o.path, ".")] = value, o.place
		} else if problem := o.problem(err); !slices.Contains(r.problems, problem) {
			r.problems = append(r.problems, problem)
		}
	}
	return n, origins
}

// entries returns a mapping's keys and values, with aliases and merges resolved, in a list of their own.
func entries(n *yaml.Node) (content []*yaml.Node, err error) {
	c := &converter{}
	if n = c.resolve(n); n.Kind != yaml.MappingNode {
		return nil, nil
	}
	pairs, err := c.pairs(n, 1)
	for _, p := range pairs {
		content = append(content, p.key, c.resolve(p.value))
	}
	return content, err
}

func textAt(n *yaml.Node, keys ...string) string {
	for _, key := range keys {
		content, _ := entries(n) // Converting the object reports it.
		if n = member(&yaml.Node{Kind: yaml.MappingNode, Content: content}, key); n == nil {
			return ""
		}
	}
	return n.Value
}

// graft returns n with a value at a path. It copies what it changes, since an alias may share it.
func graft(n *yaml.Node, steps []step, value *yaml.Node) (_ *yaml.Node, err error) {
	if len(steps) == 0 {
		return value, nil
	}
	copied, key := &yaml.Node{Kind: yaml.MappingNode, Line: n.Line}, steps[0].key
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if steps[0].list {
		copied.Kind = yaml.SequenceNode
	}
	if n.Kind != copied.Kind && n.Kind != 0 && n.ShortTag() != "!!null" {
		return n, nil // The file is wrong here, and validation says how.
	}
	at := -1
	if steps[0].list {
		copied.Content = slices.Clone(n.Content)
		if at, _ = strconv.Atoi(key); at > len(n.Content) {
			return nil, fmt.Errorf("there is no position %d in a list of %d; [%[2]d] adds to its end", at, len(n.Content))
		}
	} else {
		if copied.Content, err = entries(n); err != nil {
			return nil, err
		}
		if key == "providerSpec" && member(copied, key) == nil && member(copied, "providerConfig") != nil {
			key = "providerConfig"
		}
		for i := 0; i < len(copied.Content); i += 2 {
			if copied.Content[i].Value == key {
				at = i + 1
			}
		}
		if at < 0 {
			copied.Content = append(copied.Content, scalar("!!str", key))
			at = len(copied.Content)
		}
	}
	if at == len(copied.Content) {
		copied.Content = append(copied.Content, &yaml.Node{})
	}
	copied.Content[at], err = graft(copied.Content[at], steps[1:], value)
	return copied, err
}

func scalar(tag, value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: value}
}

// typed reads a value as its field's type, never by how it looks.
func typed(value string, f *schema.Field) (*yaml.Node, error) {
	whole, notWhole := strconv.ParseInt(value, 10, 64)
	switch f.Type {
	case "string":
		return scalar("!!str", value), nil
	case "boolean":
		if value != "true" && value != "false" {
			return nil, errors.New("the value must be true or false")
		}
		return scalar("!!bool", value), nil
	case "number":
		if !isNumber(value) {
			return nil, errors.New("the value must be a number, such as 0.5")
		}
		return scalar("!!float", value), nil
	case "array", "object":
		var doc yaml.Node
		if yaml.Unmarshal([]byte(value), &doc) != nil || len(doc.Content) == 0 || doc.Content[0].Kind == yaml.ScalarNode && doc.Content[0].Tag != "!!null" {
			return nil, errors.New("the value must be a list, as in [a, b], or an object, as in {key: value}; null removes it")
		}
		keepText(doc.Content[0], f)
		return doc.Content[0], nil
	}
	switch {
	case notWhole == nil:
		return scalar("!!int", strconv.FormatInt(whole, 10)), nil
	case f.Type == "integer":
		return nil, errors.New("the value must be a whole number")
	}
	return scalar("!!str", value), nil
}

// keepText makes text of each plain value in a tree whose field is text. F may be nil.
func keepText(n *yaml.Node, f *schema.Field) {
	if n.Line = 0; f != nil && f.Type == "string" && n.Kind == yaml.ScalarNode {
		n.Tag = "!!str"
	}
	for i, child := range n.Content {
		switch {
		case f == nil || n.Kind == yaml.MappingNode && i%2 == 0:
			keepText(child, nil)
		case n.Kind == yaml.SequenceNode:
			keepText(child, f.Items)
		case f.Values != nil:
			keepText(child, f.Values)
		default:
			keepText(child, f.Properties[n.Content[i-1].Value])
		}
	}
}
