// Package credential owns how a credential is read from a file, or from a Secret
// that was made of one. The file may be saved in any way that package text
// decodes. All that it holds is used or refused, and no error quotes it.
//
// An error completes a sentence that starts with the file's name.
package credential

import (
	"errors"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/skein-fleet/skein/internal/text"
)

// ErrEmpty is for a file with nothing in it to use.
var ErrEmpty = errors.New("is empty")

// Line reads a password or a header's value, in which spaces and # may be text.
func Line(file []byte) (string, error) {
	decoded, err := text.Decode(file)
	line := strings.TrimSpace(string(decoded))
	switch {
	case err != nil || !utf8.ValidString(line) || strings.ContainsRune(line, 0):
		return "", errors.New("is not plain text; save it as UTF-8")
	case line == "":
		return "", ErrEmpty
	case strings.ContainsAny(line, "\r\n"):
		return "", errors.New("has several lines; keep only the one with the value")
	case strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && unicode.In(r, unicode.Cc, unicode.Cf) }):
		return "", errors.New("has a character that cannot be seen; type or copy the value again")
	}
	return line, nil
}

// Word reads a value that has no spaces, such as a URL. Lines that start with # are comments.
func Word(file []byte) (string, error) {
	entries, err := text.Entries(file)
	if err != nil {
		return "", err
	}
	word, err := Line([]byte(strings.Join(entries, "\n")))
	switch {
	case err != nil:
		return "", err
	case strings.ContainsFunc(word, unicode.IsSpace):
		return "", errors.New("has several words; keep only the value, and give a remark a line of its own that starts with #")
	case strings.Trim(word, `"'“”,;`) != word:
		return "", errors.New("has a quote, comma or semicolon beside the value; remove it")
	}
	return word, nil
}

var assignment = regexp.MustCompile(`(?i)^\w*(token|key|secret)=[^=]`)

// Token reads a Word that is sent in a header as it is.
func Token(file []byte) (string, error) {
	token, err := Word(file)
	switch {
	case err != nil:
		return "", err
	case assignment.MatchString(token):
		return "", errors.New("has a name and = before the value; keep only the value")
	case strings.ContainsFunc(token, func(r rune) bool { return r > unicode.MaxASCII }):
		return "", errors.New("has a character that is not ASCII; copy the value again")
	}
	return token, nil
}
