package window

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"
)

func at(s string) time.Time {
	t, _ := time.Parse("2006-01-02 15:04", s)
	return t
}

func TestEachTimeOpensOnce(t *testing.T) {
	for _, c := range []struct{ name, line, zone, from, want string }{
		{"skipped", "30 2 * * *", "Europe/Berlin", "2026-03-28 00:00", "03-28 01:30, 03-29 01:00, 03-30 00:30"},
		{"repeated", "30 2 * * *", "Europe/Berlin", "2026-10-24 00:00", "10-24 00:30, 10-25 00:30, 10-26 01:30"},
		{"asked within the repeat", "30 2 * * *", "Europe/Berlin", "2026-10-25 01:10", "10-26 01:30"},
		{"after the change", "0 8 * * *", "America/New_York", "2026-03-07 00:00", "03-07 13:00, 03-08 12:00"},
		{"midnight is skipped", "@daily", "America/Santiago", "2026-09-05 00:00", "09-05 04:00, 09-06 04:00, 09-07 03:00"},
		{"half an hour", "15 2 * * *", "Australia/Lord_Howe", "2026-10-03 00:00", "10-03 15:30, 10-04 15:15"},
		{"hourly has no gap", "0 * * * *", "Europe/Berlin", "2026-10-24 23:30", "10-25 00:00, 10-25 01:00, 10-25 02:00"},
		{"a starred hour is skipped", "0 */2 * * *", "Europe/Berlin", "2026-03-28 22:00", "03-28 23:00, 03-29 02:00"},
		{"a starred minute is repeated", "*/30 2 * * *", "Europe/Berlin", "2026-10-24 23:00", "10-25 00:00, 10-25 00:30, 10-25 01:00, 10-25 01:30, 10-26 01:00"},
		{"7 is Sunday", "0 2 * * 7", "", "2026-01-01 00:00", "01-04 02:00, 01-11 02:00"},
		{"a range to 7", "0 2 * * 6-7", "", "2026-01-01 00:00", "01-03 02:00, 01-04 02:00, 01-10 02:00"},
		{"a range to Sunday", "0 2 * * Fri-SUN", "", "2026-01-01 00:00", "01-02 02:00, 01-03 02:00, 01-04 02:00, 01-09 02:00"},
		{"a step that lands on 7", "0 2 * * 3-7/4", "", "2026-01-01 00:00", "01-04 02:00, 01-07 02:00, 01-11 02:00"},
		{"a starred day needs both", "0 0 */2 * 1", "", "2026-01-01 00:00", "01-05 00:00, 01-19 00:00, 02-09 00:00"},
		{"a starred weekday needs both", "0 0 1 * */7", "", "2026-01-01 00:00", "02-01 00:00, 03-01 00:00, 11-01 00:00"},
		{"a later star needs either", "0 0 1,* * 1", "", "2026-01-01 00:00", "01-02 00:00, 01-03 00:00"},
		{"two days need either", "0 0 2 * mon", "", "2026-01-01 00:00", "01-02 00:00, 01-05 00:00"},
		{"as an earlier release stored it", "5/30 8 ? * 1/2", "", "2026-01-02 08:10", "01-02 08:35, 01-05 08:05"},
		{"weekdays", "0 8 * * 1-5", "", "2026-01-02 07:00", "01-02 08:00, 01-05 08:00"},
	} {
		w, err := New(c.line, c.zone, time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		want, now := strings.Split(c.want, ", "), at(c.from)
		for range want {
			now = w.Next(now)
			got = append(got, now.UTC().Format("01-02 15:04"))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: opens at %v, want %v", c.name, got, want)
		}
	}
}

func TestAWindowThatOpenedEarlierIsInForce(t *testing.T) {
	w, _ := New("0 22 * * *", "UTC", 4*time.Hour)
	for now, want := range map[string]struct {
		open  bool
		until string
	}{
		"2026-01-01 21:59": {false, "2026-01-01 22:00"},
		"2026-01-01 22:00": {true, "2026-01-02 02:00"},
		"2026-01-02 01:59": {true, "2026-01-02 02:00"},
		"2026-01-02 02:00": {false, "2026-01-02 22:00"},
	} {
		if open, until := w.At(at(now)); open != want.open || !until.Equal(at(want.until)) {
			t.Errorf("at %s: %v until %s, want %v", now, open, until, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range [][3]string{
		{"0 8 * *", "", "exactly 5 fields"}, {"0 25 * * *", "", "above maximum"}, {"", "", "not a cron line"}, {"TZ=UTC", "", "timeZone"},
		{"0 8 ? * 1", "", `"?", which a crontab`}, {"5/10 * * * *", "", `"5/10", which a crontab`}, {"1,,2 * * * *", "", "which a crontab"}, {"@reboot", "", "not a cron line"},
		{"0 8 * * 8", "", "its weekday"}, {"0 8 * * sat-mon", "", "its weekday"}, {"0 8 * * monday", "", "its weekday"}, {"@every 1h 2 3 4", "", "not a cron line"},
		{"@every 1h", "", "no time of day"}, {"0 0 30 2 *", "", "never comes"}, {"@daily", "Berlin", "not a time zone"}, {"@daily", "Local", "not a time zone"},
	} {
		_, err := Zone(c[1])
		if err = cmp.Or(err, CheckCron(c[0])); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q in %q: %v, want %q", c[0], c[1], err, c[2])
		}
	}
}
