package terminal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	yamlnode "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/skein-fleet/skein/internal/text"
)

// escape spells the characters that could steer a terminal as JSON and YAML do
// inside double quotes. Output for programs is also read by people, through a pager or in a log.
func escape(data []byte) []byte {
	var out []byte
	for i, r := range string(data) {
		if endsLine := r == '\r' && bytes.HasPrefix(data[i:], []byte("\r\n")); text.Steers(r) && !endsLine {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}

// YAML returns a value with nothing in it that could steer a terminal, and nothing lost.
func YAML[T any](value T) ([]byte, error) {
	data, err := json.Marshal(value)
	if err == nil {
		data, err = yaml.JSONToYAML(escape(data))
	}
	if err != nil || !bytes.ContainsFunc(data, text.Steers) {
		return data, err
	}
	// The library takes marks of direction for plain text, and an escape works only inside double quotes.
	var document yamlnode.Node
	if err := yamlnode.Unmarshal(data, &document); err != nil {
		return nil, err
	}
	quoteWhatSteers(&document)
	var out bytes.Buffer
	encoder := yamlnode.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err = encoder.Encode(&document)
	return escape(out.Bytes()), err
}

func quoteWhatSteers(node *yamlnode.Node) {
	if strings.ContainsFunc(node.Value, text.Steers) {
		node.Style = yamlnode.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quoteWhatSteers(child)
	}
}
