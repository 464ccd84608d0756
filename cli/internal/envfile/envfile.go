// Package envfile reads files of NAME=VALUE lines, as Docker Compose does,
// except that a $ is always text. No error holds a value.
package envfile

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"

	"github.com/skein-fleet/skein/internal/syntax"
	"github.com/skein-fleet/skein/internal/text"
)

// Entry is one name and its value.
type Entry struct {
	Name, Value string
	Line        int
}

// Error is a mistake in a file.
type Error struct {
	Line int
	// Cause includes the next step.
	Cause string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

var (
	// assignment finds where one entry ends. The library gets one at a time, since
	// it tells no lines, lets a repeated name win, and quotes values in its errors.
	assignment = regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?([-\w.]+)[ \t]*=(?:[ \t]+#.*|[ \t]*(?s:("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'))(.*)|[ \t]*(.*))`)
	// The library expands variables outside single quotes, so each $ gets its escape.
	inQuotes = strings.NewReplacer(`\\`, `\\`, `\$`, `\$`, `$`, `\$`)
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// Parse returns a file's entries in order. A mistake in the text is an *Error.
func Parse(data []byte) (entries []Entry, err error) {
	if data, err = text.Decode(data); err != nil {
		return nil, err
	}
	rest := lineEnds.Replace(string(data))
	if line := syntax.NotText([]byte(rest)); line > 0 {
		return nil, &Error{line, "the file is not UTF-8 text; save it as UTF-8"}
	}
	first := map[string]int{}
	for number := 1; rest != ""; number++ {
		if line, after, _ := strings.Cut(rest, "\n"); isComment(line) {
			rest = after
			continue
		}
		match := assignment.FindStringSubmatch(rest)
		if match == nil {
			return nil, &Error{number, "this line is not NAME=VALUE, with a name of letters, digits, '_', '-' and '.'; put a value of several lines in quotes"}
		}
		name := match[1]
		value, cause := valueOf(match[2], match[3], match[4])
		if first[name] > 0 {
			cause = fmt.Sprintf("%s is already given on line %d; keep one", name, first[name])
		}
		if cause != "" {
			return nil, &Error{number, cause}
		}
		entries, first[name] = append(entries, Entry{name, value, number}), number
		number += strings.Count(match[0], "\n")
		rest = strings.TrimPrefix(rest[len(match[0]):], "\n")
	}
	return entries, nil
}

// isComment is also true of a blank.
func isComment(s string) bool {
	s = strings.TrimSpace(s)
	return s == "" || s[0] == '#'
}

// valueOf takes a value in quotes and what follows it, or else a bare one.
func valueOf(quoted, after, bare string) (value, cause string) {
	written := strings.ReplaceAll(bare, "$", "$$")
	switch {
	case strings.HasPrefix(bare, `"`) || strings.HasPrefix(bare, "'"):
		return "", "the value's quote is never closed; close it"
	case !isComment(after):
		return "", `text follows the value's closing quote; check that this quote is closed, and write \" or \' for one inside it`
	case strings.HasPrefix(quoted, `"`):
		written = inQuotes.Replace(quoted)
	case quoted != "":
		written = quoted
	}
	values, err := dotenv.UnmarshalWithLookup("value="+written, nil)
	if err != nil {
		return "", "the value cannot be read; put it in single quotes"
	}
	return values["value"], ""
}
