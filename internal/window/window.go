// Package window owns spans of time that recur: a cron line, a time zone and a length.
//
// Each time of day that the line names opens a window exactly once, even when
// the clocks change. A time that they skip opens at the moment of the change,
// and one that they repeat opens the first time. A line that names every hour
// follows the hours as they pass.
package window

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // A host may have no zone files.

	"github.com/robfig/cron/v3"

	"github.com/skein-fleet/skein/internal/text"
)

// Window opens at each time that its line names.
type Window struct {
	line   *cron.SpecSchedule
	zone   *time.Location
	length time.Duration
}

// New parses a window. An empty zone is UTC.
func New(line, zone string, length time.Duration) (Window, error) {
	schedule, lineErr := parse(line)
	location, zoneErr := Zone(zone)
	return Window{schedule, location, length}, cmp.Or(lineErr, zoneErr)
}

// CheckCron says what is wrong with a cron line, if anything.
func CheckCron(line string) error {
	_, err := parse(line)
	return err
}

func parse(line string) (*cron.SpecSchedule, error) {
	const form = `write minute, hour, day, month and weekday (0 to 6, or sun to sat), such as "0 8 * * 1-5"`
	line = strings.TrimSpace(line)
	if strings.Contains(line, "TZ=") {
		return nil, errors.New("holds a time zone; put that in timeZone")
	}
	parsed, err := cron.ParseStandard(line)
	if err != nil {
		return nil, fmt.Errorf("is not a cron line (%s); %s", text.Line(err.Error(), 120), form)
	}
	schedule, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, errors.New("names no time of day; " + form)
	}
	if schedule.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, errors.New("names a day that never comes; check the day and the month")
	}
	return schedule, nil
}

// Zone finds a time zone by its name. An empty one is UTC.
func Zone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || strings.HasPrefix(strings.ToLower(name), "local") { // Each server has a local time of its own.
		return nil, errors.New("is not a time zone; use a name such as Europe/Berlin, America/New_York or UTC")
	}
	return zone, nil
}

// At reports whether the window is open at t, and when to ask again: the end of
// the earliest opening that is in force, or else the next opening.
func (w Window) At(t time.Time) (open bool, until time.Time) {
	opens := w.Next(t.Add(-w.length))
	if opens.IsZero() || opens.After(t) {
		return false, opens
	}
	return true, opens.Add(w.length)
}

const everyHour = 1<<24 - 1

// Next returns the first opening after t, or zero if there is none within five years.
func (w Window) Next(t time.Time) time.Time {
	if w.line.Hour&everyHour == everyHour {
		return w.line.Next(t.In(w.zone))
	}
	// The library skips and repeats days on which clocks change, so it is shown a clock that never does.
	for face := w.line.Next(w.face(t)); !face.IsZero(); face = w.line.Next(face) {
		if at := w.reaches(face); at.After(t) {
			return at
		}
	}
	return time.Time{}
}

// face returns what the zone's clocks show at t, as a time in UTC.
func (w Window) face(t time.Time) time.Time {
	_, offset := t.In(w.zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// reaches returns when the zone's clocks first show face, or jump past it.
func (w Window) reaches(face time.Time) time.Time {
	for from := face.Add(-24 * time.Hour).In(w.zone); ; {
		at := from.Add(max(0, face.Sub(w.face(from))))
		_, change := from.ZoneBounds()
		if !change.After(from) || at.Before(change) {
			return at
		}
		from = change
	}
}
