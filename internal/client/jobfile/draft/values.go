package draft

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"forage/job"
)

// The units that formats give bare numbers.
const (
	KiB = 1 << 10
	MiB = 1 << 20
)

// maxCount keeps products of counts from overflowing.
const maxCount = 1 << 20

// Count parses a whole number that is not below least.
func Count(text string, least int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < least || n > maxCount {
		return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, maxCount)
	}
	return n, nil
}

// Size parses a size like 2G, 2gb or 2048. A bare number is multiplied by unit.
func Size(text string, unit int64) (int64, error) {
	if n, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil {
		return Bytes(n * float64(unit))
	}
	return job.ParseBytes(text)
}

// Bytes checks that a computed size is in range, and rounds it up.
func Bytes(n float64) (int64, error) {
	if !(n >= 0 && n <= 1<<50) {
		return 0, fmt.Errorf("%g bytes is not a size from 0 to 1P", n)
	}
	return int64(math.Ceil(n)), nil
}

// Time parses a bare number, and multiplies it by unit.
func Time(text string, unit time.Duration) (time.Duration, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(n >= 0) || math.IsInf(n, 0) {
		return 0, fmt.Errorf("%q is not a time; give a number, in units of %s", text, job.FormatDuration(unit))
	}
	const mostHours = 100_000 // a few of these can be added without an overflow
	return time.Duration(min(n*float64(unit), mostHours*float64(time.Hour))), nil
}

// longestTime is the longest time limit that a job can have.
const longestTime = 366 * 24 * time.Hour

// ShortenTimes cuts each time limit to the longest that a job can have. People write 9999:00:00 to mean no limit at all.
func (p *Plan) ShortenTimes() {
	for _, j := range p.Jobs {
		if j.Time > longestTime {
			j.Time = longestTime
			p.Warn(Place{File: j.At.File}, "its time limit is cut to %s, the longest that a job can have; "+
				"with a shorter --time, more sites can run it", job.FormatDuration(longestTime))
		}
	}
}

// Truth parses the words by which the formats say yes and no.
func Truth(text string) (bool, error) {
	switch word := strings.ToLower(strings.TrimSpace(text)); {
	case OneOf(word, "true t yes y 1"):
		return true, nil
	case OneOf(word, "false f no n 0"):
		return false, nil
	}
	return false, fmt.Errorf("%q is neither yes nor no", text)
}

// RoundUp returns the least multiple of step that is not below size.
func RoundUp(size, step int64) int64 { return (size + step - 1) / step * step }

// Spread divides a total over nodes, rounding up.
func Spread[N int | int64](total N, nodes int) N {
	n := N(max(nodes, 1))
	return (total + n - 1) / n
}

// Indexes parses an array like 1-100:2,200%10. The ranges may come in any order. The number after % is the most tasks
// that may run at once.
func Indexes(text string) (array job.Array, atOnce int, err error) {
	list, limit, capped := strings.Cut(strings.NewReplacer("–", "-", "—", "-").Replace(text), "%")
	if capped {
		if atOnce, err = Count(limit, 1); err != nil {
			return nil, 0, fmt.Errorf("after %%, %w", err)
		}
	}
	for part := range strings.SplitSeq(list, ",") {
		one, err := job.ParseArray(part)
		if err != nil {
			return nil, 0, err
		}
		one[0].Last = one.Index(one.Count() - 1)
		array = append(array, one[0])
	}
	slices.SortFunc(array, func(a, b job.Range) int { return cmp.Compare(a.First, b.First) })
	array, err = job.ParseArray(array.String())
	return array, atOnce, err
}

// Span returns the array of count consecutive indexes that begins at first.
func Span(first, count int) job.Array {
	return job.Array{{First: first, Last: first + count - 1, Step: 1}}
}

// The worker replaces these placeholders in the names of logs with the numbers that a script sees as its IDs.
const (
	JobNumber  = "{job-number}"
	TaskNumber = "{task-number}"
)

// ShowLog writes a log's name for people, with some texts in place of the numbers.
func ShowLog(name, jobNumber, taskNumber string) string {
	return strings.NewReplacer(JobNumber, jobNumber, TaskNumber, taskNumber).Replace(name)
}

// JobID reads the ID or the number of a job to wait for.
func JobID(text string) (job.ID, error) {
	if id := job.ID(text); id.Valid() || text != "" && strings.Trim(text, "0123456789") == "" {
		return id, nil
	}
	return "", fmt.Errorf("%q is not the ID or number of a Forage job; "+
		"write the one that `forage submit` printed, or drop this and use --after", text)
}

// Arch returns Go's name for a processor architecture.
func Arch(name string) string {
	name = strings.ToLower(name)
	switch {
	case OneOf(name, "x86_64 x86-64 x64 amd64 em64t"):
		return "amd64"
	case OneOf(name, "aarch64 arm64"):
		return "arm64"
	case OneOf(name, "intel x86 x86_32 i386 i686"):
		return "386"
	}
	return name
}

// OS returns Go's name for an operating system.
func OS(name string) string {
	name = strings.ToLower(name)
	if OneOf(name, "osx macos") {
		return "darwin"
	}
	return name
}

// Platform reads a name like linux/amd64.
func Platform(text, path string) (job.Program, error) {
	system, arch, _ := strings.Cut(text, "/")
	if system == "" || arch == "" || path == "" {
		return job.Program{}, errors.New("give an operating system, an architecture and a program, like linux/arm64=./solver")
	}
	return job.Program{OS: OS(system), Arch: Arch(arch), Path: path}, nil
}
