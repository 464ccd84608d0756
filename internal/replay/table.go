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
	"github.com/skein-fleet/skein/internal/text"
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

func (r record) hasNumber() bool { return slices.ContainsFunc(r.cells, numberLike.MatchString) }

// table is a file's rows, from the first that has a time.
type table struct {
	// header is the row before those, if there is one. Any above it are titles.
	header     record
	rows       []record
	timeColumn int
	semicolons bool
}

// separators end with the comma, since it may also be a decimal one.
const separators = "\t;|,"

// maxColumns bounds the search for the column of values.
const maxColumns = 1000

// readTable takes the separator from one of the first lines that hold a time.
func readTable(data []byte) (t table, err error) {
	reader := csv.NewReader(bytes.NewReader(data))
	if lines := timedLine.FindAll(data, 3); lines != nil {
		line := lines[len(lines)-1] // The first may be a title with a date in it.
		for _, separator := range separators {
			if bytes.ContainsRune(quoted.ReplaceAll(bytes.TrimSpace(line), nil), separator) {
				reader.Comma = separator
				break
			}
		}
	}
	reader.Comment, reader.FieldsPerRecord, reader.LazyQuotes, reader.TrimLeadingSpace = '#', -1, true, reader.Comma != '\t'
	t.semicolons = reader.Comma == ';'
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return t, nil
		} else if err != nil {
			return t, err
		}
		r := record{cells: each.Map(cells, strings.TrimSpace)}
		r.line, _ = reader.FieldPos(0)
		first := slices.IndexFunc(r.cells, func(cell string) bool { return cell != "" })
		switch {
		case len(cells) > maxColumns:
			return t, fmt.Errorf("line %d: has over %d columns; keep the time and one series", r.line, maxColumns)
		case first < 0:
		case len(t.rows) == 1 && !t.rows[0].hasNumber() && !r.hasNumber() && r.timeColumn(first) < 0:
			t.header, t.rows = r, nil // That was a title with a date in it.
		case t.rows != nil:
			t.rows = append(t.rows, r)
		case r.timeColumn(first) >= 0:
			t.rows, t.timeColumn = []record{r}, r.timeColumn(first)
		default:
			t.header = r
		}
	}
}

// timeColumn is negative for a title or a header. A date is surely the time, and a large number may be the load.
func (r record) timeColumn(first int) int {
	for _, isTime := range []func(string) bool{dateLike.MatchString, epochLike.MatchString} {
		if column := slices.IndexFunc(r.cells, isTime); column >= 0 {
			return column
		}
	}
	if numberLike.MatchString(r.cells[first]) && slices.ContainsFunc(r.cells[first+1:], numberLike.MatchString) {
		return first
	}
	return -1
}

// name is what --column takes for a column: its heading, or else its number.
func (t table) name(column int) string {
	if heading := t.header.cell(column); heading != "" && slices.Index(t.header.cells, heading) == column {
		return text.Line(fmt.Sprintf("%q", heading), 80)
	}
	return fmt.Sprint(column + 1)
}
