package window

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/skein-fleet/skein/internal/text"
)

const form = `write minute, hour, day, month and weekday (0 to 7, or sun to sat), such as "0 8 * * 1-5"`

// crontab is a line, with the meaning that cron gives it.
type crontab struct {
	*cron.SpecSchedule
	// followsClock is true if the minute or the hour starts with a star.
	followsClock bool
}

// crontabItem is one item of a field's list. The library takes more than a crontab does.
var crontabItem = regexp.MustCompile(`^(\w+|(\*|\w+-\w+)(/\d+)?)$`)

// CheckCron says what is wrong with a cron line, if anything. New also takes
// "?" and "5/10", since an earlier release may have stored them.
func CheckCron(line string) error {
	parsed, err := parse(line)
	if err != nil {
		return err
	}
	for _, field := range strings.Fields(line) {
		for item := range strings.SplitSeq(field, ",") {
			if !crontabItem.MatchString(item) && !strings.HasPrefix(item, "@") {
				return fmt.Errorf("has %.20q, which a crontab does not take; write * for any value, and a step after a range, as in 5-59/10", item)
			}
		}
	}
	if parsed.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return errors.New("names a day that never comes; check the day and the month")
	}
	return nil
}

// anyDay is the library's mark on a day field. With it on either, a day must match both.
const anyDay = 1 << 63

func parse(line string) (crontab, error) {
	if strings.Contains(line, "TZ=") {
		return crontab{}, errors.New("holds a time zone; put that in timeZone")
	}
	fields := strings.Fields(line)
	if len(fields) != 5 {
		schedule, err := parseFields(fields...)
		return crontab{schedule, strings.TrimSpace(line) == "@hourly"}, err
	}
	schedule, err := parseFields(fields[0], fields[1], fields[2], fields[3], "*")
	if err != nil {
		return crontab{}, err
	}
	if schedule.Dow, err = weekdays(fields[4]); err != nil {
		return crontab{}, err
	}
	// cron goes by a field's first character, so */2 is a star to it and 1,* is not.
	starred := func(i int) bool { return strings.ContainsAny(fields[i][:1], "*?") }
	if schedule.Dom &^= anyDay; starred(2) || starred(4) {
		schedule.Dom |= anyDay
	}
	return crontab{schedule, starred(0) || starred(1)}, nil
}

func parseFields(fields ...string) (*cron.SpecSchedule, error) {
	parsed, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return nil, fmt.Errorf("is not a cron line (%s); %s", text.Line(err.Error(), 120), form)
	}
	schedule, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, errors.New("names no time of day; " + form)
	}
	return schedule, nil
}

var (
	dayNames  = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	wholeWeek = strings.NewReplacer("*", "0-6", "?", "0-6")
	dayName   = regexp.MustCompile(`\w+`)
	toSunday  = regexp.MustCompile(`([1-7])-0+\b`)
	openStep  = regexp.MustCompile(`(^|,)(\d+)/`)
)

// weekdays reads the last field as a set of bits. To cron, Sunday also ends the
// week, as day 7. The library's week lacks that, so the days are read as hours.
func weekdays(field string) (uint64, error) {
	numbered := dayName.ReplaceAllStringFunc(strings.ToLower(field), func(word string) string {
		if day := slices.Index(dayNames, word); day >= 0 {
			return strconv.Itoa(day)
		}
		return word
	})
	numbered = toSunday.ReplaceAllString(numbered, "$1-7")
	numbered = openStep.ReplaceAllString(wholeWeek.Replace(numbered), "$1$2-6/")
	hours, err := parseFields("*", numbered, "*", "*", "*")
	if err != nil || hours.Hour >= 1<<8 {
		return 0, fmt.Errorf("has %.20q for its weekday; %s", field, form)
	}
	return hours.Hour | hours.Hour>>7, nil
}
