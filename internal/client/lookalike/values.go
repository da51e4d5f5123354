package lookalike

import (
	"cmp"
	"fmt"
	"os/user"
	"strconv"
	"strings"
	"time"

	"forage/internal/client/jobfile/draft"
	"forage/internal/escape"
)

// This file writes and reads single values in Slurm's forms.

const (
	day        = 24 * time.Hour
	timeLayout = "2006-01-02T15:04:05"
)

func orNull(text string) string { return cmp.Or(text, "(null)") }

// longTime is like 00:01:30 or 2-00:00:00.
func longTime(d time.Duration) string {
	text := fmt.Sprintf("%02d:%02d:%02d", d%day/time.Hour, d%time.Hour/time.Minute, d%time.Minute/time.Second)
	if d >= day {
		return fmt.Sprintf("%d-%s", d/day, text)
	}
	return text
}

// shortTime is like 1:30, 1:00:00 or 2-00:00:00.
func shortTime(d time.Duration) string {
	text := longTime(d)
	if d < time.Hour {
		text = text[len("00:"):]
	}
	return strings.TrimPrefix(text, "0")
}

// date returns a word in place of the zero time.
func date(t time.Time, word string) string {
	if t.IsZero() {
		return word
	}
	return t.Local().Format(timeLayout)
}

// mebibytes is like 512M or 2G.
func mebibytes(bytes int64) string {
	size := (bytes + draft.MiB - 1) / draft.MiB
	if size > 0 && size%1024 == 0 {
		return fmt.Sprint(size/1024, "G")
	}
	return fmt.Sprint(size, "M")
}

var timeAgo = draft.Pattern(`^now(?:([-+]\d{1,6})(second|minute|hour|day|week)?s?)?$`)

// parseDate reads a time as sacct does. A time of day is today's.
func parseDate(text string, now time.Time) (time.Time, error) {
	lower := strings.ToLower(text)
	if parts := timeAgo().FindStringSubmatch(lower); parts != nil {
		count, _ := strconv.ParseInt(cmp.Or(parts[1], "0"), 10, 64)
		unit := map[string]int64{"": 1, "second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}[parts[2]]
		return time.Unix(now.Unix()+count*unit, 0), nil
	}
	clock := cmp.Or(map[string]string{"today": "00:00", "midnight": "00:00", "noon": "12:00"}[lower], text)
	for _, form := range [...]struct{ layout, text string }{
		{timeLayout, text},
		{"2006-01-02T15:04", text},
		{time.DateOnly, text},
		{"01/02/06", text},
		{"010206", text},
		{"2006 01/02", now.Format("2006 ") + text},
		{"2006 0102", now.Format("2006 ") + text},
		{time.DateTime, now.Format(time.DateOnly) + " " + clock},
		{"2006-01-02 15:04", now.Format(time.DateOnly) + " " + clock},
	} {
		if t, err := time.ParseInLocation(form.layout, form.text, now.Location()); err == nil {
			return t, nil
		}
	}
	return now, fmt.Errorf("invalid time %.40q; write it like 2030-01-31T18:00, 18:00 or now-2hours", text)
}

// userNames replaces the numbers in a list of users with their names.
func userNames(users []string) []string {
	for i, text := range users {
		if strings.Trim(text, "0123456789") != "" {
			continue
		} else if account, err := user.LookupId(text); err == nil {
			users[i] = account.Username
		}
	}
	return users
}

// userNumber is empty for a user whom this machine does not know.
func userNumber(name string) string {
	if account, err := user.Lookup(name); err == nil {
		return account.Uid
	}
	return ""
}

// shellWords writes a command so that a shell runs it as it is.
func shellWords(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = escape.Shell(word)
	}
	return strings.Join(quoted, " ")
}
