package dashboard

import (
	"slices"
	"strings"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/pkg/client"
)

func (d *Dashboard) audit(r *request) (page, error) {
	data := eventsData{Query: r.URL.Query()}
	query, rest := auditQuery(data.Query.Get("q"))
	query.User = strings.TrimSpace(data.Query.Get("user"))
	data.Filtered = query != client.AuditQuery{} || len(rest) > 0
	entries, err := d.client.Audit(r.Context(), query)
	slices.Reverse(entries)
	data.Events, data.Pager = paged(each.Where(entries, rest.findsEvent), r.URL)
	return page{Title: "Audit", Section: "audit", template: "audit", Data: data}, err
}

// auditQuery leaves a KIND/NAME to the servers, as `skein audit --for` does, and returns the other words.
func auditQuery(text string) (query client.AuditQuery, rest search) {
	words := strings.Fields(text)
	for i, word := range words {
		if ref, ok := parseRef(word); ok {
			query.Object = ref.String()
		} else if strings.HasPrefix(word, "user/") {
			query.Object = word
		} else {
			continue
		}
		words = slices.Delete(words, i, i+1)
		break
	}
	return query, parseSearch(strings.Join(words, " "))
}
