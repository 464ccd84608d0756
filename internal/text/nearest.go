package text

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the candidate that word is most likely a misspelling of, or
// "" if none is close. Ties go to the earlier candidate.
func Nearest(word string, candidates []string) string {
	const longest = 256 // the distance costs the product of the lengths
	if len(word) > longest {
		return ""
	}
	best, limit := "", max(2, len(word)/3)+1
	for _, c := range candidates {
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(c)); d < limit {
			best, limit = c, d
		}
	}
	return best
}

// Suggest offers the nearest candidate, in words that end a message. It is empty if none is close.
func Suggest(word string, candidates []string) string {
	if near := Nearest(word, candidates); near != "" {
		return fmt.Sprintf("; did you mean %q?", near)
	}
	return ""
}
