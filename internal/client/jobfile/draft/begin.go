package draft

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"forage/job"
)

var (
	slurmOffset = Pattern(`^(\d{1,9}) *(?:(second|minute|hour|day|week)s?)?$`)
	offsetUnits = map[string]time.Duration{
		"": time.Second, "second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": 24 * time.Hour,
		"week": 168 * time.Hour,
	}
	// namedTimes are those that sbatch knows.
	namedTimes = map[string]string{"midnight": "00:00", "elevenses": "11:00", "noon": "12:00", "fika": "15:00", "teatime": "16:00"}
)

// Begin reads the time at which a job may start, in now's time zone. A time of day means the next such time.
func Begin(text string, now time.Time) (time.Time, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	switch {
	case lower == "now" || lower == "today":
		return now, nil
	case lower == "tomorrow":
		return time.Date(now.Year(), now.Month(), now.Day()+1, 0, 0, 0, 0, now.Location()), nil
	case strings.HasPrefix(lower, "+") || strings.HasPrefix(lower, "now+"):
		wait, err := offset(lower)
		return now.Add(wait), err
	case namedTimes[lower] != "":
		lower = namedTimes[lower]
	}
	for _, layout := range [...]string{"15:04", "15:04:05", "3pm", "3:04pm"} {
		if t, err := time.Parse(layout, lower); err == nil {
			day := now.Day()
			if time.Date(now.Year(), now.Month(), day, t.Hour(), t.Minute(), t.Second(), 0, now.Location()).Before(now) {
				day++
			}
			return time.Date(now.Year(), now.Month(), day, t.Hour(), t.Minute(), t.Second(), 0, now.Location()), nil
		}
	}
	for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.ToUpper(strings.Replace(lower, " ", "T", 1)), now.Location()); err == nil {
			return t, nil
		}
	}
	return now, fmt.Errorf("%.80q is not a time to begin; write it like +90m, 18:00, tomorrow or 2030-01-31T18:00", text)
}

// offset reads +TIME, or sbatch's now+NUMBER[UNIT], in which a bare number is seconds.
func offset(text string) (time.Duration, error) {
	before, length, _ := strings.Cut(text, "+")
	if match := slurmOffset().FindStringSubmatch(length); match != nil && (before != "" || match[2] != "") {
		count, _ := strconv.ParseFloat(match[1], 64)
		length = fmt.Sprintf("%.0fs", count*offsetUnits[match[2]].Seconds())
	}
	return job.ParseDuration(length)
}

var qsubTime = Pattern(`^((?:\d\d){2,6})(?:\.(\d\d))?$`)

// QsubBegin reads the time of qsub's -a, which is [[[[CC]YY]MM]DD]hhmm[.SS]. Without a year it means the next such time.
func QsubBegin(text string, now time.Time) (time.Time, error) {
	const layout = "200601021504"
	if match := qsubTime().FindStringSubmatch(text); match != nil {
		given := match[1]
		t, err := time.ParseInLocation(layout+"05", now.Format(layout)[:len(layout)-len(given)]+given+(match[2] + "00")[:2],
			now.Location())
		if next, isOpen := map[int][3]int{4: {0, 0, 1}, 6: {0, 1, 0}, 8: {1, 0, 0}}[len(given)]; isOpen && t.Before(now) {
			t = t.AddDate(next[0], next[1], next[2])
		}
		if err == nil {
			return t, nil
		}
	}
	return now, fmt.Errorf("%.80q is not a time to begin; write it like 1800 or 203001311800", text)
}

// SetBegin sets the time at which a job may start, from the result of Begin or QsubBegin.
func (j *Job) SetBegin(at time.Time, err error) error {
	j.BeginAt = max(at.UnixMilli(), 1)
	return err
}
