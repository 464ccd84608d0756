package dashboard

import (
	"cmp"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// search is the words of a search box, each of which must be found.
type search []term

type term struct {
	text string
	// whole is nil if any part of a field will do.
	whole *regexp.Regexp
}

func parseSearch(query string) (s search) {
	for word := range strings.FieldsSeq(strings.ToLower(strings.ToValidUTF8(query, "?"))) {
		s = append(s, parseTerm(word))
	}
	return s
}

// parseTerm wants an address, a KIND/NAME or a label whole, since web-1 is not web-10.
func parseTerm(word string) term {
	// Alerts and dashboards name a machine by the port that they scrape.
	if host, port, err := net.SplitHostPort(word); err == nil && host != "" && port != "" && strings.Trim(port, "0123456789") == "" {
		word = host
	}
	address, err := netip.ParseAddr(word)
	if err == nil && address.Is4() {
		return whole(address.String(), ".")
	}
	if err == nil {
		return whole(address.String(), ":")
	}
	if ref, ok := parseRef(word); ok {
		return whole(ref.String(), ".-")
	}
	if key, value, _ := strings.Cut(word, "="); key != "" && value != "" {
		return whole(word, ".-")
	}
	return term{text: word}
}

// whole takes the marks that would join the text to something longer. One that ends a clause does not.
func whole(text, joins string) term {
	apart := `[^\w` + joins + `]`
	return term{text, regexp.MustCompile(`(^|` + apart + `)` + regexp.QuoteMeta(text) + `([.:]?$|[.:]\s|` + apart + `)`)}
}

// parseRef reads KIND/NAME, with any of the names that the command takes for a kind.
func parseRef(word string) (v1.Ref, bool) {
	kind, name, _ := strings.Cut(word, "/")
	resource, known := v1.FindResource(kind)
	return v1.Ref{Kind: cmp.Or(resource.Kind, kind), Name: name}, known && name != ""
}

func (s search) finds(fields ...string) bool {
	if len(s) == 0 {
		return true
	}
	text := strings.ToLower(strings.Join(fields, " "))
	return !slices.ContainsFunc(s, func(t term) bool {
		return !strings.Contains(text, t.text) || t.whole != nil && !t.whole.MatchString(text)
	})
}

func (s search) findsEvent(e *v1.Event) bool {
	return len(s) == 0 || s.finds(e.Reason, e.Message, e.Command, e.User, e.InvolvedObject.String(), e.Fleet.String())
}
