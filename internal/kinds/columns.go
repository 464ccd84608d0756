package kinds

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/table"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func cells(o v1.Object, now time.Time) []table.Cell {
	common := table.Common{Name: table.Plain("Name", o.GetName()), Age: table.Plain("Age", table.Age(o.GetCreationTimestamp().Time, now)), Now: now}
	return Of(NameOf(o)).cells(o, common)
}

// Columns returns the columns of a kind. Those shown only by -o wide have Priority 1.
func Columns(kind string) (columns []metav1.TableColumnDefinition) {
	for _, c := range cells(Of(kind).New(), time.Time{}) {
		column := metav1.TableColumnDefinition{Name: c.Column, Type: "string", Priority: c.Priority}
		if c.Column == "Name" {
			column.Format = "name"
		}
		columns = append(columns, column)
	}
	return columns
}

// Row returns one cell for each of the columns of o's kind, safe to print.
func Row(o v1.Object, now time.Time) []string {
	return each.Map(cells(o, now), func(c table.Cell) string { return cmp.Or(text.Line(c.Value, 500), table.None) })
}
