package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
)

// A column has blank for each empty cell, so that --column can choose a series that has no name.
type column struct {
	index int
	// name is the heading, or else the number.
	name  string
	cells []string
}

const blank = "(blank)"

func quote(name string) string { return text.Line(strconv.Quote(name), 80) }

// series returns the rows of the one series that is meant, and the column of its values.
// A file may give each series a column, or name one in each row.
func (t table) series(wanted string) ([]record, int, error) {
	values, labels := t.columns()
	if c, ok := each.Find(labels, func(c column) bool { return slices.Contains(c.cells, wanted) }); ok {
		t.rows = each.Where(t.rows, func(r record) bool { return cmp.Or(r.cell(c.index), blank) == wanted })
		values, labels = t.columns()
		values, wanted = slices.DeleteFunc(values, func(v column) bool { return v.index == c.index }), ""
	}
	for _, c := range labels {
		if clock.MatchString(c.cells[0]) && !strings.Contains(t.rows[0].cell(t.timeColumn), ":") {
			return nil, 0, fmt.Errorf("line %d: column %s has the time of day apart from the date; join them in one column, as 2026-01-02 15:04:05", t.rows[0].line, quote(c.name))
		}
		if i := slices.IndexFunc(c.cells, func(name string) bool { return name != c.cells[0] }); i > 0 {
			names := each.Map(slices.Compact(slices.Sorted(slices.Values(c.cells))), quote)
			return nil, 0, fmt.Errorf("line %d: the rows belong to several series, which column %s calls %s; choose one of those with --column, or delete that column if it names no series", t.rows[i].line, quote(c.name), text.Names(names, 10))
		}
	}
	line := func(c column) int { return t.rows[slices.IndexFunc(c.cells, amount.MatchString)].line }
	choices := text.Names(each.Map(values, func(c column) string { return quote(c.name) }), 10)
	chosen := each.Where(values, func(c column) bool { return wanted == "" || wanted == c.name })
	if chosen == nil {
		chosen = each.Where(values, func(c column) bool { return wanted == strconv.Itoa(c.index+1) })
	}
	switch {
	case len(values) == 0:
		return nil, 0, fmt.Errorf("line %d: no row of this series has a value; choose another with --column", t.rows[0].line)
	case len(t.header.cells) > 1 && values[len(values)-1].index >= len(t.header.cells):
		return nil, 0, fmt.Errorf("line %d: has more cells than the header; quote a number that holds the separator", line(values[len(values)-1]))
	case len(chosen) == 0:
		return nil, 0, fmt.Errorf("--column %.80q names no column of values, and no series; the columns with numbers are: %s", wanted, choices)
	case len(chosen) > 1:
		return nil, 0, fmt.Errorf("line %d: has more than a timestamp and a value; choose one of the columns %s with --column, or quote a number that holds the separator", line(chosen[1]), choices)
	}
	return withoutTurnsOfOthers(t.rows, chosen[0].index, values), chosen[0].index, nil
}

// columns sorts out those that hold values, and those that may name each row's series. The rest are empty, or remarks.
func (t table) columns() (values, labels []column) {
	var amounts []column
	for i := range slices.Max(each.Map(t.rows, func(r record) int { return len(r.cells) })) {
		c := column{i, t.header.cell(i), each.Map(t.rows, func(r record) string { return cmp.Or(r.cell(i), blank) })}
		if c.name == "" || slices.Index(t.header.cells, c.name) != i {
			c.name = strconv.Itoa(i + 1)
		}
		switch {
		case i == t.timeColumn || !slices.ContainsFunc(t.rows, func(r record) bool { return !isGap(r.cell(i)) }):
		case slices.ContainsFunc(c.cells, amount.MatchString):
			amounts = append(amounts, c)
		case amounts == nil || c.repeats() || clock.MatchString(c.cells[0]):
			labels = append(labels, c)
		}
	}
	// Numbers may be names too, as statuses are.
	value := slices.IndexFunc(amounts, func(c column) bool { return strings.EqualFold(c.name, "value") })
	for i, c := range amounts {
		if len(amounts) > 1 && i != value && (c.cycles() || i < value && c.repeats()) {
			labels = append(labels, c)
		} else {
			values = append(values, c)
		}
	}
	return values, labels
}

func (c column) repeats() bool {
	filled := each.Where(c.cells, func(cell string) bool { return cell != blank })
	return len(slices.Compact(slices.Sorted(slices.Values(filled)))) < len(filled)
}

// cycles is true if the same few cells come round in the same order, as no measurement does.
func (c column) cycles() bool {
	n, period := len(c.cells), slices.Index(c.cells[1:], c.cells[0])+1
	return period > 1 && n >= 2*period && slices.Equal(c.cells[period:], c.cells[:n-period]) &&
		!slices.ContainsFunc(c.cells, func(cell string) bool { return !amount.MatchString(cell) })
}

// withoutTurnsOfOthers drops the rows of other series, if they take turns with this
// one. Where series share their rows, an empty cell is a missing reading.
func withoutTurnsOfOthers(rows []record, own int, values []column) []record {
	ofOther := func(r record) bool {
		return slices.ContainsFunc(values, func(c column) bool { return c.index != own && !isGap(r.cell(c.index)) })
	}
	if slices.ContainsFunc(rows, func(r record) bool { return !isGap(r.cell(own)) && ofOther(r) }) {
		return rows
	}
	return slices.DeleteFunc(rows, ofOther)
}
