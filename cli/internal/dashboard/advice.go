package dashboard

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/skein-fleet/skein/docs"
)

// readAdvice returns what the manual says to do, by reason.
func readAdvice() map[string]string {
	advice := map[string]string{}
	addAdvice(advice, "troubleshooting.md", docs.Troubleshooting)
	addAdvice(advice, "linode.md", docs.Linode)
	for reason, text := range advice {
		if other, ok := strings.CutPrefix(text, "As for "); ok {
			advice[reason] = cmp.Or(advice[strings.Trim(other, "`")], text)
		}
	}
	return advice
}

var markdownLink = regexp.MustCompile(`\[([^\]]*)\]\(([^)#]*)[^)]*\)`)

// addAdvice takes the last column of a page's tables of reasons. A link becomes the name of its page.
func addAdvice(advice map[string]string, name, page string) {
	advises := false
	for line := range strings.Lines(page) {
		cells := strings.Split(strings.Trim(line, "| \r\n"), " | ")
		last := cells[len(cells)-1]
		if advises = last == "What to do" || advises && strings.HasPrefix(line, "|"); !advises {
			continue
		}
		text := markdownLink.ReplaceAllStringFunc(last, func(link string) string {
			parts := markdownLink.FindStringSubmatch(link)
			return parts[1] + " (docs/" + cmp.Or(parts[2], name) + ")"
		})
		for _, reason := range spans(cells[0]) {
			if reason.Code {
				advice[reason.Text] = cmp.Or(advice[reason.Text], text)
			}
		}
	}
}
