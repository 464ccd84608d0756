package linodesim

import (
	"strconv"

	"github.com/skein-fleet/skein/internal/each"
)

// queryInt returns zero for a value that is not a number.
func (r *request) queryInt(name string, fallback int) int {
	text := r.URL.Query().Get(name)
	if text == "" {
		return fallback
	}
	n, _ := strconv.Atoi(text)
	return n
}

// page answers a listing: it filters, orders and cuts items, and renders those
// on the page asked for. There is no cursor, so a change between two pages can
// skip or repeat an item.
func page[T, W any](r *request, items []T, by fields[T], render func(T) W) reply {
	number, size := r.queryInt("page", 1), r.queryInt("page_size", 100)
	if number < 1 {
		return invalid("page", "Must be 1 or greater")
	}
	if size < 25 || size > 500 {
		return invalid("page_size", "Must be 25-500")
	}
	items, err := by.apply(r.Header.Get("X-Filter"), items)
	if err != nil {
		return invalid("X-Filter", err.Error())
	}
	pages := max((len(items)+size-1)/size, 1)
	data := []W{}
	if number <= pages {
		data = append(data, each.Map(items[(number-1)*size:min(number*size, len(items))], render)...)
	}
	return ok(object{"data": data, "page": number, "pages": pages, "results": len(items)})
}
