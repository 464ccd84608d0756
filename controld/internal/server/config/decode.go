package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	yamlnode "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/skein-fleet/skein/internal/syntax"
	"github.com/skein-fleet/skein/internal/text"
)

// decode fills in c, and returns every mistake with its line and key.
func decode(data []byte, c *Config) (problems []string) {
	data, err := text.Decode(data)
	if err != nil {
		return []string{err.Error()}
	}
	documents, found := yamlnode.NewDecoder(bytes.NewReader(data)), false
	for {
		var document yamlnode.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return problems
		case err != nil:
			line, cause := syntax.Explain(err, data)
			return []string{fmt.Sprintf("line %d: %s", line, cause)}
		}
		if root := document.Content[0]; root.Tag != "!!null" {
			if found {
				return []string{fmt.Sprintf("line %d: a second document starts here; a server has one config", root.Line)}
			}
			found, problems = true, fill(root, reflect.ValueOf(c).Elem(), "")
		}
	}
}

var expected = map[reflect.Kind]string{reflect.Int: "a whole number, without quotes", reflect.Slice: "a list, such as [a, b]"}

func fill(node *yamlnode.Node, into reflect.Value, path string) (problems []string) {
	complain := func(at *yamlnode.Node, format string, args ...any) {
		problems = append(problems, fmt.Sprintf("line %d: ", at.Line)+fmt.Sprintf(format, args...))
	}
	if node.Alias != nil {
		node = node.Alias
	}
	if node.Tag == "!!null" {
		return nil
	}
	if into.Kind() != reflect.Struct {
		data, err := yamlnode.Marshal(node)
		if err == nil {
			err = yaml.Unmarshal(data, into.Addr().Interface())
		}
		for errors.Unwrap(err) != nil {
			err = errors.Unwrap(err)
		}
		if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
			complain(node, "%s: must be %s", path[1:], cmp.Or(expected[into.Kind()], "one line of text"))
		} else if err != nil {
			complain(node, "%s: %v", path[1:], err)
		}
		return problems
	}
	var keys, seen []string
	for field := range into.Type().Fields() {
		keys = append(keys, field.Tag.Get("json"))
	}
	if node.Kind != yamlnode.MappingNode {
		complain(node, "expected keys and values, such as `%s: …`", keys[0])
		return problems
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0].Value
		full := path + "." + text.Line(key, 100)
		switch i := slices.Index(keys, key); {
		case slices.Contains(seen, key):
			complain(pair[0], "%s is given twice; keep one", full[1:])
		case i >= 0:
			problems = append(problems, fill(pair[1], into.Field(i), full)...)
		case strings.ContainsRune(key, '\u00a0'):
			complain(pair[0], syntax.NoBreakSpace)
		case text.Nearest(key, keys) != "":
			complain(pair[0], "unknown key %s (did you mean %s?)", full[1:], text.Nearest(key, keys))
		default:
			complain(pair[0], "unknown key %s (expected one of %v)", full[1:], keys)
		}
		seen = append(seen, key)
	}
	return problems
}
