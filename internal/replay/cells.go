package replay

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	// These match what is meant as a time or an amount, even in a form that is then refused.
	dateLike  = regexp.MustCompile(`^(\d{1,4}[-/]\d\d?[-/]\d|\d\d?\.\d\d?\.\d{2,4}([^.\d]|$)|\d\d?[ -][A-Za-z]{3,9}[ -]\d|[A-Za-z]{3,9} \d\d?,? \d{4})`)
	epochLike = regexp.MustCompile(`^\d{9,}(\.\d+)?$`)
	// A unit may follow, but 2xx and 10.0.0.1 are names.
	amount = regexp.MustCompile(`^[-+(\p{Sc}]*[.,]?\d+(,\d\d)*([.,'\pZ]\d{3})*([.,]\d*)?([eE][-+]?\d+)?(([^\PLx]|[\pZ\p{Sc}\p{So}%/)]).*)?$`)
	clock  = regexp.MustCompile(`^\d\d?:\d\d`)

	timeHeading = regexp.MustCompile(`(?i)time|date`)
	lineEnd     = regexp.MustCompile(`\r\n?`)
	unixTime    = regexp.MustCompile(`^\d+(\.\d+)?$`)
	// notUnix only passes for a Unix time, as a spreadsheet's 46024 and 202601021000 do.
	notUnix = regexp.MustCompile(`^([2-6]\d{4}(\.\d+)?|(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-5]\d){0,3})$`)

	dates  = []string{"2006-1-2", "2006/1/2", "2.1.2006", "2 Jan 2006", "2-Jan-2006", "Jan 2, 2006", "January 2, 2006", "2 January 2006"}
	clocks = []string{" 15:04:05", "T15:04:05Z07:00", "T15:04:05", " 15:04", "T15:04", " 15:04:05Z07:00", "T15:04Z07:00", "T15:04:05Z0700", " 15:04:05Z07", " 15:04:05 Z07:00", " 15:04:05 Z0700", " 3:04:05 PM", " 3:04 PM", ""}
)

// isGap is true of the ways to write that there was no reading.
func isGap(cell string) bool {
	return slices.Contains([]string{"", "nan", "null", "undefined", "n/a", "#n/a", "na"}, strings.ToLower(cell))
}

func parseTime(s string, zone *time.Location) (time.Time, error) {
	if unixTime.MatchString(s) {
		seconds, _ := strconv.ParseFloat(s, 64)
		for seconds > 1e11 && seconds < 1e20 { // Milliseconds, or finer.
			seconds /= 1000
		}
		if seconds <= 1e11 {
			return time.UnixMilli(int64(math.Round(seconds * 1000))).UTC(), nil
		}
	}
	if rest, utc := strings.CutSuffix(s, " UTC"); utc {
		s, zone = rest, time.UTC
	}
	for _, date := range dates {
		for _, clock := range clocks {
			if t, err := time.ParseInLocation(date+clock, s, zone); err == nil {
				return t, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf(unclearTime, s)
}

const unclearTime = "%.40q is not a time that can be read in only one way; write 2026-01-02 15:04:05, ISO 8601, Unix time, or seconds that start at 0"

// A notation is a way to write numbers.
type notation struct {
	pattern *regexp.Regexp
	plain   *strings.Replacer
}

func notationWith(point, group string) notation {
	pattern := fmt.Sprintf(`^\+?(\d*|[1-9]\d{0,2}([%s' \x{a0}\x{202f}]\d{3})+)([%s]\d*)?([eE][-+]?\d+)?$`, group, point)
	return notation{regexp.MustCompile(pattern), strings.NewReplacer(point, ".", group, "", "'", "", " ", "", "\u00a0", "", "\u202f", "")}
}

var decimalPoint, decimalComma = notationWith(".", ","), notationWith(",", ".")

func (n notation) parse(s string) (float64, error) {
	v, err := strconv.ParseFloat(n.plain.Replace(s), 64)
	switch {
	case strings.HasPrefix(s, "-") && v < 0:
		return 0, fmt.Errorf("the value %.40q is negative, and a load cannot be; correct it, or leave it empty", s)
	case err != nil || !n.pattern.MatchString(s):
		return 0, fmt.Errorf("the value %.40q is not a number like the others; write it as 1234.5, with no unit", s)
	}
	return v, nil
}

// notationOf finds a column's notation from the first value that fits only one.
// Where the comma is not the separator, a point may set off thousands.
func notationOf(rows []record, column int, separator rune) (notation, error) {
	var unclear error
	for _, r := range rows {
		value := r.cell(column)
		switch point, comma := decimalPoint.pattern.MatchString(value), decimalComma.pattern.MatchString(value); {
		case point && !comma:
			return decimalPoint, nil
		case comma && !point:
			return decimalComma, nil
		case point && unclear == nil && (strings.Contains(value, ",") || separator != ',' && strings.Contains(value, ".")):
			unclear = fmt.Errorf("line %d: in %q the mark may set off thousands or decimals; save the values without grouping, and with fewer or more than three decimals", r.line, value)
		}
	}
	return decimalPoint, unclear
}
