package replay

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
)

// series returns the rows of the one series that is meant, and the column of its values.
// A file may give each series a column, or name one in each row. Wanted, unless
// it is empty, is a column's heading or number, or such a name.
func (t table) series(wanted string) (rows []record, column int, err error) {
	numeric, textual := t.columns()
	if last := slices.Max(append(numeric, 0)); len(t.header.cells) > 1 && last >= len(t.header.cells) {
		r, _ := each.Find(t.rows, func(r record) bool { return numberLike.MatchString(r.cell(last)) })
		return nil, 0, fmt.Errorf("line %d: has more cells than the header; quote a number that holds the separator", r.line)
	}
	rows, column = t.rows, t.columnNamed(wanted)
	if wanted != "" && column < 0 {
		rows = each.Where(rows, func(r record) bool {
			return slices.ContainsFunc(textual, func(c int) bool { return r.cell(c) == wanted })
		})
	}
	choices := text.Names(each.Map(numeric, t.name), 10)
	switch {
	case len(rows) == 0 || column == t.timeColumn:
		return nil, 0, fmt.Errorf("--column %.80q names no column of values, and no series; the columns with numbers are: %s", wanted, choices)
	case column >= 0:
		rows = withoutTurnsOfOthers(rows, column, numeric)
	case len(numeric) > 1:
		r, _ := each.Find(t.rows, func(r record) bool { return numberLike.MatchString(r.cell(numeric[1])) })
		return nil, 0, fmt.Errorf("line %d: has more than a timestamp and a value; choose one of the columns %s with --column, or quote a number that holds the separator", r.line, choices)
	default: // Without numbers, the error is about what stands in their place.
		column = slices.Concat(numeric, textual, []int{t.timeColumn + 1})[0]
	}
	for _, c := range textual {
		if names, line := alternation(rows, c); c != column && line > 0 {
			return nil, 0, fmt.Errorf("line %d: the rows alternate between several series, which column %s calls %s; choose one with --column NAME, or delete that column if it holds only remarks", line, t.name(c), text.Names(names, 10))
		}
	}
	return rows, column, nil
}

// columns sorts those that are neither empty nor the time's by whether they hold any number.
func (t table) columns() (numeric, textual []int) {
	var hasNumber, hasText [maxColumns]bool
	for _, r := range t.rows {
		for c, cell := range r.cells {
			if c != t.timeColumn && !hasNumber[c] && !isGap(cell) {
				hasNumber[c], hasText[c] = numberLike.MatchString(cell), true
			}
		}
	}
	for c := range maxColumns {
		if hasNumber[c] {
			numeric = append(numeric, c)
		} else if hasText[c] {
			textual = append(textual, c)
		}
	}
	return numeric, textual
}

func (t table) columnNamed(name string) int {
	if column := slices.Index(t.header.cells, name); column >= 0 && name != "" {
		return column
	}
	if number, err := strconv.Atoi(name); err == nil && number > 0 {
		return number - 1
	}
	return -1
}

// withoutTurnsOfOthers drops the rows of other series, if they take turns with this
// one. Where series share their rows, an empty cell is a missing reading.
func withoutTurnsOfOthers(rows []record, column int, numeric []int) []record {
	ofOther := func(r record) bool {
		return slices.ContainsFunc(numeric, func(c int) bool { return c != column && !isGap(r.cell(c)) })
	}
	own := each.Where(rows, func(r record) bool { return !isGap(r.cell(column)) })
	if len(own) == 0 || slices.ContainsFunc(own, ofOther) {
		return rows
	}
	return each.Where(rows, func(r record) bool { return !ofOther(r) })
}

// alternation returns the first line at which a column returns to an earlier name, and
// the names so far. It is zero if none does, or if some row has no name, as with remarks.
func alternation(rows []record, column int) (names []string, line int) {
	seen := map[string]bool{}
	for i, r := range rows {
		switch name := r.cell(column); {
		case name == "":
			return nil, 0
		case !seen[name]:
			seen[name], names = true, append(names, text.Line(strconv.Quote(name), 80))
		case line == 0 && name != rows[i-1].cell(column):
			line = r.line
		}
	}
	return names, line
}
