// Package window owns spans of time that recur: a cron line, a time zone and a length.
//
// A line means what it means in a crontab. Each time of day that it names opens a
// window exactly once, even when the clocks change. A time that they skip opens at
// the moment of the change, and one that they repeat opens the first time. A line
// whose minute or hour starts with a star opens whenever the clocks show a time of it.
package window

import (
	"cmp"
	"errors"
	"strings"
	"time"
	_ "time/tzdata" // A host may have no zone files.
)

// Window opens at each time that its line names.
type Window struct {
	line   crontab
	zone   *time.Location
	length time.Duration
}

// New parses a window. An empty zone is UTC.
func New(line, zone string, length time.Duration) (Window, error) {
	schedule, lineErr := parse(line)
	location, zoneErr := Zone(zone)
	return Window{schedule, location, length}, cmp.Or(lineErr, zoneErr)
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

// Next returns the first opening after t, or zero if there is none within five years.
func (w Window) Next(t time.Time) time.Time {
	// The library skips and repeats days on which clocks change, so it is shown a clock that never does.
	if w.line.followsClock {
		return w.nextShown(t)
	}
	for face := w.line.Next(w.face(t)); !face.IsZero(); face = w.line.Next(face) {
		if at := w.reaches(face); at.After(t) {
			return at
		}
	}
	return time.Time{}
}

// nextShown searches each stretch between two changes of the clocks in turn.
func (w Window) nextShown(t time.Time) time.Time {
	for from := t.Add(time.Nanosecond).In(w.zone); ; {
		face := w.line.Next(w.face(from).Add(-time.Nanosecond))
		if face.IsZero() {
			return face
		}
		at := from.Add(face.Sub(w.face(from)))
		_, change := from.ZoneBounds()
		if !change.After(from) || at.Before(change) {
			return at
		}
		from = change
	}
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
