package config

import (
	"fmt"
	"strings"
	"time"

	"forage/internal/owner"
)

const day = 24 * time.Hour

// Window is a stretch of the week. Both ends count from Monday's midnight.
type Window struct{ From, Until time.Duration }

// Windows returns the stretches of the week in which a valid config lends. None means always.
func (l *Lending) Windows() []Window {
	var all []Window
	for _, text := range l.Hours {
		windows, _ := parseHours(text) // Validate has refused any text that does not parse
		all = append(all, windows...)
	}
	return all
}

// parseHours reads days, times or both: "Sat-Sun", "18:00-08:00", "Mon-Fri 18:00-08:00". Times that
// pass midnight run on into the next day.
func parseHours(text string) (windows []Window, err error) {
	bad := fmt.Errorf(`%q is not days, times or both, like "Sat-Sun", "18:00-08:00" or "Mon-Fri 18:00-08:00"`, text)
	days, times := "mon-sun", "00:00-24:00"
	fields := strings.Fields(strings.ToLower(strings.ReplaceAll(text, "–", "-")))
	switch {
	case len(fields) == 2:
		days, times = fields[0], fields[1]
	case len(fields) != 1:
		return nil, bad
	case strings.Contains(text, ":"):
		times = fields[0]
	default:
		days = fields[0]
	}
	firstText, lastText, isRange := strings.Cut(days, "-")
	if !isRange {
		lastText = firstText
	}
	fromText, untilText, _ := strings.Cut(times, "-")
	first, last, from, until := weekday(firstText), weekday(lastText), clockTime(fromText), clockTime(untilText)
	if first < 0 || last < 0 || from < 0 || until < 0 || from == until || from == day {
		return nil, bad
	}
	if until < from {
		until += day
	}
	for i := range (last-first+7)%7 + 1 {
		midnight := time.Duration((first+i)%7) * day
		windows = append(windows, Window{From: midnight + from, Until: midnight + until})
	}
	return windows, nil
}

// weekday returns the number of the day that a text of three letters or more begins, with 0 for Monday, or else
// -1.
func weekday(text string) int {
	for i := range 7 {
		if len(text) >= 3 && strings.HasPrefix(strings.ToLower(time.Weekday((i+1)%7).String()), text) {
			return i
		}
	}
	return -1
}

// clockTime returns the time since midnight of a text like "18:00", or else -1.
func clockTime(text string) time.Duration {
	if text == "24:00" {
		return day
	}
	t, err := time.Parse("15:04", text)
	if err != nil {
		return -1
	}
	return owner.TimeOfWeek(t) % day
}
