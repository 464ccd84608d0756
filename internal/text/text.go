// Package text makes text from files, agents and Linode safe to use and print.
package text

import (
	"fmt"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a file's content as UTF-8, honouring and dropping a UTF-8 or
// UTF-16 byte-order mark.
func Decode(data []byte) ([]byte, error) {
	out, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	return out, err
}

// Steers reports whether a character could steer a terminal. Newlines and tabs do not.
func Steers(r rune) bool {
	return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
}

// Clean drops the characters that could steer a terminal.
func Clean(s string) string {
	return strings.Map(func(r rune) rune {
		if Steers(r) {
			return -1
		}
		return r
	}, s)
}

// Line returns s cleaned, on one line, and cut to about limit bytes.
func Line(s string, limit int) string {
	return Cut(strings.Join(strings.Fields(Clean(s)), " "), limit)
}

// Cut shortens s to about limit bytes, and marks that it has.
func Cut(s string, limit int) string {
	if len(s) > limit {
		s = strings.ToValidUTF8(s[:limit], "") + "…"
	}
	return s
}

// Entries returns a file's lines, decoded and trimmed, without blank ones and # comments.
func Entries(file []byte) ([]string, error) {
	decoded, err := Decode(file)
	var entries []string
	for line := range strings.Lines(string(decoded)) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			entries = append(entries, line)
		}
	}
	return entries, err
}

// Names joins at most limit names.
func Names(names []string, limit int) string {
	if len(names) <= limit {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
}
