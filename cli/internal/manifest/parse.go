package manifest

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/skein-fleet/skein/internal/syntax"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	tooLarge  = "the object is over the limit of 1 MiB; put large files in a ConfigBundle"
	maxValues = 150_000
	tooMany   = "the object has more than 150,000 lines and values; put large files in a ConfigBundle"
)

var listItems = regexp.MustCompile(`(?m)^(items:|- )`)

// split yields the text of each document after the number of lines before it.
// Parsing them apart keeps one syntax error from hiding the next.
func split(data []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		var begin, end, start, number int
		directive := false
		for line := range bytes.Lines(data) {
			marker := bytes.HasPrefix(line, []byte("---")) && (len(line) == 3 || line[3] <= ' ')
			if marker && !directive {
				if !yield(start, data[begin:end]) {
					return
				}
				begin, start = end, number
			}
			directive = !marker && (directive || bytes.HasPrefix(line, []byte("%YAML")))
			end += len(line)
			number++
		}
		yield(start, data[begin:])
	}
}

// parse returns what is not empty in the text of one document, up to any syntax error.
func parse(source []byte) (roots []*yaml.Node, problem *Problem) {
	if line := syntax.NotText(source); line > 0 {
		return nil, &Problem{Line: line, Message: "the file is not UTF-8 text; save it as UTF-8"}
	}
	if jsonStart.Match(source) {
		return parseJSON(source)
	}
	if problem := oversized(source); problem != nil {
		return nil, problem
	}
	for dec := yaml.NewDecoder(bytes.NewReader(source)); ; {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			line, message := syntax.Explain(err, source)
			return roots, &Problem{Line: line, Message: message}
		}
		if root := doc.Content[0]; root.Tag != "!!null" {
			roots = append(roots, root)
		}
	}
}

// oversized refuses what cannot fit before it is parsed, because a tree costs
// a hundred times its text. In a List, each item has its own allowance.
func oversized(source []byte) *Problem {
	if len(source) <= maxValues {
		return nil
	}
	isList := listItems.Match(source)
	var size, values, number int
	start := 1
	for line := range bytes.Lines(source) {
		if number++; isList && bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("- ")) {
			start, size, values = number, 0, 0
		}
		size += len(line)
		values += 1 + bytes.Count(line, []byte(",")) + bytes.Count(line, []byte(": "))
		// Indentation and comments do not count against the object's limit.
		if size > 2*v1.MaxObjectBytes {
			return &Problem{Line: start, Message: tooLarge}
		}
		if values > maxValues {
			return &Problem{Line: start, Message: tooMany}
		}
	}
	return nil
}

func shift(n *yaml.Node, lines int) {
	n.Line += lines
	for _, child := range n.Content {
		shift(child, lines)
	}
}
