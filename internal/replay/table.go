package replay

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/internal/each"
)

// record is a row of the file that is not empty.
type record struct {
	line  int
	cells []string
}

func (r record) cell(column int) string {
	if column >= len(r.cells) {
		return ""
	}
	return r.cells[column]
}

// timeColumn is negative unless the row has a time and an amount. A date is surely the time, and a large number may be the load.
func (r record) timeColumn() int {
	first := slices.IndexFunc(r.cells, func(cell string) bool { return cell != "" })
	for _, c := range []int{slices.IndexFunc(r.cells, dateLike.MatchString), slices.IndexFunc(r.cells, epochLike.MatchString), slices.IndexFunc(r.cells[:first+1], amount.MatchString)} {
		if c >= 0 && slices.ContainsFunc(slices.Concat(r.cells[:c], r.cells[c+1:]), amount.MatchString) {
			return c
		}
	}
	return -1
}

// table is a file's rows, without its titles.
type table struct {
	header     record
	rows       []record
	timeColumn int
	separator  rune
}

// readTable takes the separator that sets a time apart from an amount. The comma is last, since it may be a decimal one.
func readTable(data []byte) (table, error) {
	for _, separator := range each.Where([]rune("\t;|,"), func(r rune) bool { return bytes.ContainsRune(data, r) }) {
		rows, err := split(data, separator)
		if err != nil {
			return table{}, err
		}
		first := slices.IndexFunc(rows, func(r record) bool { return r.timeColumn() >= 0 })
		if first < 0 {
			continue
		}
		t := table{rows: rows, timeColumn: rows[first].timeColumn(), separator: separator}
		for ; first > 0; first-- { // A trace may start with missing readings.
			if above := rows[first-1].cell(t.timeColumn); !dateLike.MatchString(above) && !unixTime.MatchString(above) {
				t.header, t.rows = rows[first-1], rows[first:]
				break
			}
		}
		if heading := t.header.cell(t.timeColumn); !timeHeading.MatchString(heading) &&
			slices.ContainsFunc(t.header.cells, func(cell string) bool { return cell != heading && amount.MatchString(cell) }) {
			return t, fmt.Errorf("line %d: has a number, but %.40q is not a time; correct it, or write Time there if the line is the header", t.header.line, heading)
		}
		return t, nil
	}
	return table{}, errTooShort
}

func split(data []byte, separator rune) (rows []record, err error) {
	reader := csv.NewReader(bytes.NewReader(data))
	reader.Comma, reader.Comment, reader.FieldsPerRecord, reader.LazyQuotes, reader.TrimLeadingSpace = separator, '#', -1, true, separator != '\t'
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return nil, err
		}
		line, _ := reader.FieldPos(0)
		if cells = each.Map(cells, strings.TrimSpace); len(cells) > maxColumns {
			return nil, fmt.Errorf("line %d: has over %d columns; keep the time and one series", line, maxColumns)
		} else if slices.Max(cells) != "" {
			rows = append(rows, record{line, cells})
		}
	}
}
