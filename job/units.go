package job

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

const sizeUnits = "BKMGTP"

var sizePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:([KMGTP])(?:I?B?)|(B))$`)
})

// ParseBytes reads a size such as "512M", "1.5G" or "2GiB". Units are powers of 1024. A bare
// number other than 0 is refused, because batch systems disagree on what it means.
func ParseBytes(text string) (int64, error) {
	upper := strings.ToUpper(strings.TrimSpace(text))
	if upper == "0" {
		return 0, nil
	}
	match := sizePattern().FindStringSubmatch(upper)
	if match == nil {
		return 0, fmt.Errorf("%q is not a size; give a number and a unit, like 512M or 2G", text)
	}
	number, _ := strconv.ParseFloat(match[1], 64)
	size := math.Ldexp(number, 10*strings.Index(sizeUnits, match[2]+match[3]))
	if size > maxBytes {
		return 0, fmt.Errorf("%q is too large; the limit is %s", text, FormatBytes(maxBytes))
	}
	return int64(math.Ceil(size)), nil
}

// FormatBytes writes a size to one decimal place, in a form that ParseBytes reads.
func FormatBytes(n int64) string {
	size, unit := float64(n), 0
	for size >= 1024 && unit < len(sizeUnits)-1 {
		size /= 1024
		unit++
	}
	return strings.TrimSuffix(strconv.FormatFloat(size, 'f', 1, 64), ".0") + sizeUnits[unit:unit+1]
}

// ParseDuration reads a time such as "90m", "1h30m", "2d" or "1:30:00". A bare number other than
// 0 is refused, because it means minutes to some batch systems and seconds to others.
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.ToLower(strings.TrimSpace(text))
	if clock := strings.Split(rest, ":"); len(clock) == 3 {
		rest = clock[0] + "h" + clock[1] + "m" + clock[2] + "s"
	}
	days := "0"
	if before, after, found := strings.Cut(rest, "d"); found {
		days, rest = before, "0s"+after
	}
	dayHours, dayErr := time.ParseDuration(days + "h")
	d, err := time.ParseDuration(rest)
	if dayErr != nil || err != nil || strings.Trim(days, "0123456789.") != "" || d < 0 {
		return 0, fmt.Errorf("%q is not a time; give a number and a unit, like 30s, 90m, 1h30m or 2d", text)
	}
	if dayHours > maxTime || d > maxTime || 24*dayHours+d > maxTime {
		return 0, fmt.Errorf("%q is too long; the limit is %s", text, FormatDuration(maxTime))
	}
	return 24*dayHours + d, nil
}

// FormatDuration writes a time without its zero parts, in a form that ParseDuration reads.
func FormatDuration(d time.Duration) string {
	var text strings.Builder
	for _, unit := range [...]struct {
		length time.Duration
		suffix string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d >= unit.length {
			fmt.Fprintf(&text, "%d%s", d/unit.length, unit.suffix)
			d %= unit.length
		}
	}
	if d != 0 || text.Len() == 0 {
		text.WriteString(d.String())
	}
	return text.String()
}

// Size is a number of bytes in a file of settings, written like "2G".
type Size struct{ Bytes int64 }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) (err error) {
	s.Bytes, err = ParseBytes(string(text))
	return err
}

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// String writes the size exactly. A node's size that was rounded up would not fit that node.
func (s Size) String() string {
	n, units := s.Bytes, "BKMGT"
	for n != 0 && n%1024 == 0 && len(units) > 1 {
		n, units = n/1024, units[1:]
	}
	return fmt.Sprintf("%d%.1s", n, units)
}

// Duration is a time in a file of settings, written like "90m".
type Duration struct{ Duration time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = ParseDuration(string(text))
	return err
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// String is FormatDuration.
func (d Duration) String() string { return FormatDuration(d.Duration) }
