package validation

import (
	"bytes"
	"encoding/json"
	"iter"

	"github.com/skein-fleet/skein/internal/limits"
)

// members yields the members of a valid JSON object, or the elements of a list with empty keys.
// A json.Decoder would check and copy each value again at every level above it.
func members(raw []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for rest := raw[1:]; len(rest) > 0; {
			var key string
			value, after := cutValue(rest)
			if len(value) == 0 {
				return
			}
			if raw[0] == '{' {
				_ = json.Unmarshal(value, &key) // It is a valid string.
				value, after = cutValue(after)
			}
			if rest = after; !yield(key, value) {
				return
			}
		}
	}
}

// cutValue splits valid JSON at the first comma, colon or closing bracket outside a value.
func cutValue(data []byte) (value, rest []byte) {
	depth := 0
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			i = limits.StringEnd(data, i)
		case c == '{' || c == '[':
			depth++
		case depth > 0 && (c == '}' || c == ']'):
			depth--
		case depth == 0 && (c == ',' || c == ':' || c == '}' || c == ']'):
			return bytes.TrimSpace(data[:i]), data[i+1:]
		}
	}
	return nil, nil
}
