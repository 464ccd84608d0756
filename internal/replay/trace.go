package replay

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
)

// Limits on a trace.
const (
	MaxBytes   = 64 << 20
	maxSpan    = 400 * 24 * time.Hour
	maxColumns = 1000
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

// Read reads a CSV of timestamp,value. Times without a zone are in the one given.
// Series chooses among several, by name or by the number of a column. It may be empty.
func Read(in io.Reader, zone *time.Location, series string) (Trace, error) {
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
	t, err := readTable(lineEnd.ReplaceAll(data, []byte("\n")))
	if err != nil {
		return nil, err
	}
	// Both ends must look so, since seconds from 0 pass through such numbers.
	if first, last := t.rows[0], t.rows[len(t.rows)-1]; notUnix.MatchString(first.cell(t.timeColumn)) && notUnix.MatchString(last.cell(t.timeColumn)) {
		return nil, fmt.Errorf("line %d: "+unclearTime, first.line, first.cell(t.timeColumn))
	}
	rows, column, err := t.series(series)
	if err != nil {
		return nil, err
	}
	numbers, err := notationOf(rows, column, t.separator)
	if err != nil {
		return nil, err
	}
	trace := make(Trace, len(rows))
	for i, r := range rows {
		row := Row{line: r.line, Value: math.NaN()}
		if row.At, err = parseTime(r.cell(t.timeColumn), zone); err == nil && !isGap(r.cell(column)) {
			row.Value, err = numbers.parse(r.cell(column))
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", r.line, err)
		}
		trace[i] = row
	}
	return trace, trace.order()
}

var errTooShort = errors.New("needs at least two rows that have a time and a number, such as 2026-01-02T15:04:05Z,120")

// order accepts rows that run newest first, but no other disorder, which would be a misread time.
func (t Trace) order() error {
	if len(t) < 2 {
		return errTooShort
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
