package replay

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
)

// Limits on a trace.
const (
	MaxBytes = 64 << 20
	maxSpan  = 400 * 24 * time.Hour
)

// Row is the load from one time until the next row's.
type Row struct {
	At time.Time
	// Value is NaN where the metric had no reading.
	Value float64
	line  int
}

// Trace has at least two rows, in order of time.
type Trace []Row

// End is the time of the last row.
func (t Trace) End() time.Time { return t[len(t)-1].At }

// Gaps returns the lines of the rows that have no value.
func (t Trace) Gaps() []int {
	empty := each.Where(t, func(row Row) bool { return math.IsNaN(row.Value) })
	return each.Map(empty, func(row Row) int { return row.line })
}

// record is a row of the file, less its empty cells.
type record struct {
	line        int
	time, value string
	// extra is true if more numbers follow. With semicolons, a point may set off thousands.
	extra, semicolons bool
}

// Read reads a CSV of timestamp,value. Times without a zone are in the one given.
func Read(in io.Reader, zone *time.Location) (Trace, error) {
	data, err := io.ReadAll(io.LimitReader(in, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("is over %d MiB; export fewer days, or a longer step", MaxBytes>>20)
	}
	if data, err = text.Decode(data); err != nil {
		return nil, err
	}
	records, err := split(lineEnd.ReplaceAll(data, []byte("\n")))
	if err != nil {
		return nil, err
	}
	number, err := numbersOf(records)
	if err != nil {
		return nil, err
	}
	var trace Trace
	for _, r := range records {
		row, err := r.parse(zone, number)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", r.line, err)
		}
		trace = append(trace, row)
	}
	if len(trace) > 0 && len(trace.Gaps()) == len(trace) {
		return nil, fmt.Errorf("line %d: no row has a value; put the load in the column after the time", trace[0].line)
	}
	return trace, trace.order()
}

func (r record) parse(zone *time.Location, number func(string) (float64, error)) (row Row, err error) {
	if row.At, err = parseTime(r.time, zone); err != nil {
		return row, err
	}
	if r.extra {
		return row, errors.New("has more than a timestamp and a value; keep one series, and quote a number that holds the separator")
	}
	if row.line, row.Value = r.line, math.NaN(); !slices.Contains([]string{"", "nan", "null", "n/a", "#n/a", "na"}, strings.ToLower(r.value)) {
		row.Value, err = number(r.value)
	}
	return row, err
}

// split returns the records from the first that starts with a time, which skips any title and header.
func split(data []byte) ([]record, error) {
	reader := csv.NewReader(bytes.NewReader(data))
	reader.Comma, reader.Comment, reader.FieldsPerRecord, reader.LazyQuotes = separator(data), '#', -1, true
	reader.TrimLeadingSpace = reader.Comma != '\t'
	var records []record
	column := 0 // of the times
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return nil, err
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		untimed := len(records) > 0 && column < len(cells) && cells[column] == ""
		if len(records) == 0 {
			column = slices.IndexFunc(cells, func(c string) bool { return c != "" })
		}
		if cells = slices.DeleteFunc(cells, func(c string) bool { return c == "" }); len(cells) == 0 {
			continue
		}
		if len(cells) > 1 && wholeTime.MatchString(cells[1]) && !wholeTime.MatchString(cells[0]) && !unixTime.MatchString(cells[1]) {
			cells[0], cells[1] = cells[1], cells[0]
		}
		// A further column may hold a remark, but not another number.
		extra := slices.ContainsFunc(cells[min(2, len(cells)):], func(c string) bool { return decimalPoint.pattern.MatchString(c) || decimalComma.pattern.MatchString(c) })
		r := record{time: cells[0], extra: extra, semicolons: reader.Comma == ';'}
		if r.line, _ = reader.FieldPos(0); len(cells) > 1 {
			r.value = cells[1]
		}
		if untimed {
			r.time = ""
		}
		if len(records) > 0 || len(cells) > 1 && timeLike.MatchString(r.time) || wholeTime.MatchString(r.time) {
			records = append(records, r)
		}
	}
}

// separator goes by the first line that starts with a time. A comma comes last, since it may be a decimal one.
func separator(data []byte) rune {
	for line := range bytes.Lines(data) {
		if timeLike.Match(bytes.TrimLeft(line, "\",;|\t ")) {
			if i := bytes.IndexAny(bytes.TrimSpace(line), ";\t|"); i >= 0 {
				return rune(bytes.TrimSpace(line)[i])
			} else if bytes.ContainsRune(line, ',') {
				break
			}
		}
	}
	return ','
}

// order accepts rows that run newest first, but no other disorder, which would be a misread time.
func (t Trace) order() error {
	if len(t) < 2 {
		return errors.New("needs at least two rows of timestamp,value, such as 2026-01-02T15:04:05Z,120")
	}
	if t.End().Before(t[0].At) && t[1].At.Before(t[0].At) {
		slices.Reverse(t)
	}
	for i := 1; i < len(t); i++ {
		if order := cmp.Compare(t[i].At.UnixMicro(), t[i-1].At.UnixMicro()); order < 0 {
			return fmt.Errorf("line %d: its time is before that of line %d; sort the rows, and across a change of clocks use UTC or times with an offset", t[i].line, t[i-1].line)
		} else if order == 0 && cmp.Compare(t[i].Value, t[i-1].Value) != 0 {
			return fmt.Errorf("line %d: line %d has the same time and another value; keep one series, with the seconds in its times", t[i].line, t[i-1].line)
		}
	}
	if span := t.End().Sub(t[0].At); span == 0 || span > maxSpan {
		return fmt.Errorf("line %d: the trace must last between a second and %d days; check this time and the first", t[len(t)-1].line, maxSpan/(24*time.Hour))
	}
	return nil
}
