package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/skein-fleet/skein/internal/syntax"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var jsonStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)

// parseJSON reads a stream of JSON values into the nodes that YAML gives. The
// YAML parser would refuse such a stream, and some of JSON's escapes.
func parseJSON(source []byte) (roots []*yaml.Node, problem *Problem) {
	p := &jsonParser{source: source, dec: json.NewDecoder(bytes.NewReader(source)), line: 1}
	p.dec.UseNumber()
	for len(bytes.TrimSpace(source[p.dec.InputOffset():])) > 0 {
		root, err := p.value(1)
		if limit, ok := errors.AsType[Problem](err); ok {
			return roots, &limit
		}
		if err != nil {
			// The parser's message is dropped because it quotes the file.
			p.advance()
			return roots, &Problem{Line: p.line, Message: "not valid JSON; check the commas, quotes and brackets near here, and remove any comment"}
		}
		roots = append(roots, root)
	}
	return roots, nil
}

// maxNodes is above what the largest useful apply holds, and bounds memory.
const maxNodes = 1 << 20

type jsonParser struct {
	source []byte
	dec    *json.Decoder
	offset int64
	line   int
	nodes  int
}

func (p *jsonParser) advance() {
	p.line += bytes.Count(p.source[p.offset:p.dec.InputOffset()], []byte("\n"))
	p.offset = p.dec.InputOffset()
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	token, err := p.dec.Token()
	if err != nil {
		return nil, err
	}
	p.advance()
	if p.nodes++; p.nodes > maxNodes {
		return nil, Problem{Line: p.line, Message: "the file holds too many values for one apply; split it"}
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line, Value: fmt.Sprint(token)}
	switch token.(type) {
	case string:
		n.Tag = "!!str"
	case json.Number:
		n.Tag = "!!float"
	case bool:
		n.Tag = "!!bool"
	case nil:
		n.Tag = "!!null"
	default:
		return n, p.children(n, depth)
	}
	return n, nil
}

func (p *jsonParser) children(n *yaml.Node, depth int) error {
	if depth > v1.MaxNesting {
		return Problem{Line: n.Line, Message: syntax.TooDeep}
	}
	n.Kind = yaml.SequenceNode
	if n.Value == "{" {
		n.Kind = yaml.MappingNode
	}
	for p.dec.More() {
		child, err := p.value(depth + 1)
		if err != nil {
			return err
		}
		if n.Content = append(n.Content, child); len(n.Content) > maxValues {
			return Problem{Line: n.Line, Message: tooMany}
		}
	}
	if _, err := p.dec.Token(); err != nil {
		return err
	}
	if n.Kind == yaml.MappingNode && len(n.Content)%2 != 0 {
		return errors.New("a key has no value")
	}
	return nil
}
