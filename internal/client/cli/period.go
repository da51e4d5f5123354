package cli

import (
	"errors"
	"time"

	"github.com/spf13/pflag"

	"forage/internal/client/console"
)

// toTheMinute is how tables write a time.
const toTheMinute = "2006-01-02 15:04"

// period is the stretch of time that a report covers. A zero time leaves that end open.
type period struct{ since, until time.Time }

func (p *period) addFlags(flags *pflag.FlagSet) {
	flags.Var(console.ParsedFlag(&p.since, func(text string) (time.Time, error) {
		start, _, err := parseMoment(text, time.Now())
		return start, err
	}, "date"), "since", "begin with this month, day or time, like 2027-03 or 2027-03-01, or this long ago, like 30d")
	flags.Var(console.ParsedFlag(&p.until, func(text string) (time.Time, error) {
		_, end, err := parseMoment(text, time.Now())
		return end, err
	}, "date"), "until", "end with this month or day, which is included, or at this time")
}

func (p *period) check() error {
	if !p.until.IsZero() && !p.since.Before(p.until) {
		return console.Usage("--until must be later than --since; for one moment, give a minute before it and one after")
	}
	return nil
}

// parseMoment returns when a month or a day begins and ends, by this machine's clock. For a time, or a length of time before
// now, the two are the same.
func parseMoment(text string, now time.Time) (start, end time.Time, err error) {
	for _, form := range [...]struct {
		layout       string
		months, days int
	}{
		{"2006-01", 1, 0},
		{time.DateOnly, 0, 1},
		{toTheMinute, 0, 0},
		{"2006-01-02T15:04", 0, 0},
		{time.DateTime, 0, 0},
		{time.RFC3339, 0, 0},
	} {
		if start, err := time.ParseInLocation(form.layout, text, now.Location()); err == nil {
			return start, start.AddDate(0, form.months, form.days), nil
		}
	}
	if ago, err := console.ParseTime(text); err == nil {
		return now.Add(-ago), now.Add(-ago), nil
	}
	return start, end, errors.New(`give a date like 2027-03-01, a month like 2027-03, a time like "2027-03-01 14:30", ` +
		"or a length of time like 30d")
}
