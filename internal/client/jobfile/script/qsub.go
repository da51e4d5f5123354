package script

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"forage/internal/client/jobfile/draft"
)

func userName() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return os.Getenv("USER")
}

// clock reads a time whose parts are seconds, minutes, hours and, as in Torque, days, from the right. A part may be empty.
func clock(text string) (time.Duration, error) {
	parts, units := strings.Split(text, ":"), [...]float64{1, 60, 3600, 24 * 3600}
	var seconds float64
	for i, part := range parts {
		n, err := strconv.ParseFloat(cmp.Or(part, "0"), 64)
		if err != nil || !(n >= 0 && n < 1e9) || len(parts) > len(units) || strings.Trim(text, ":") == "" {
			return 0, fmt.Errorf("%q is not a time; write it as HOURS:MINUTES:SECONDS", text)
		}
		seconds += n * units[len(parts)-1-i]
	}
	return draft.Time(strconv.FormatFloat(seconds, 'f', -1, 64), time.Second)
}

// enough refuses a size that can only be a slip, where a bare number means bytes.
func enough(text string, size int64, err error) (int64, error) {
	if err == nil && size > 0 && size < draft.MiB {
		return 0, fmt.Errorf("%s means %d bytes, which is too little to run anything; add a unit, as in 4G", text, size)
	}
	return size, err
}

// qsubLog names a log as both qsubs do: the given path, or the usual name in the given folder.
func (b *batch) qsubLog(given, usual string, variables map[string]string) string {
	if host, path, found := strings.Cut(given, ":"); found && !strings.Contains(host, "/") {
		given = path
	}
	if rest, found := strings.CutPrefix(given, "~/"); found {
		given = "$HOME/" + rest
	}
	given = os.Expand(given, func(name string) string {
		value, known := variables[name]
		switch {
		case known:
			return value
		case name == "USER":
			return userName()
		case name == "HOME":
			return os.Getenv(name)
		}
		b.plan.Warn(b.job.At, "$%s in the name of a log stays as it is", name)
		return "$" + name
	})
	info, err := os.Stat(draft.Join(filepath.Join(b.job.Along, b.job.WorkDir), given))
	if given == "" || strings.HasSuffix(given, "/") || err == nil && info.IsDir() {
		return filepath.Join(given, usual)
	}
	return given
}

// fileName is the job's name, fit to be a file's.
func (b *batch) fileName() string { return strings.ReplaceAll(b.job.Name, "/", "_") }

// mailEvents reads the letters of -m.
func (b *batch) mailEvents(at draft.Place, letters string) {
	letters = strings.ToLower(letters)
	b.notify(at, strings.Contains(letters, "e"), strings.ContainsAny(letters, "af"), strings.ContainsAny(letters, "bs"))
}

// useShell reads a list like /bin/bash,/bin/zsh@host.
func (b *batch) useShell(at draft.Place, list string) {
	first, _, _ := strings.Cut(list, ",")
	first, _, _ = strings.Cut(first, "@")
	if !filepath.IsAbs(first) {
		first = "/usr/bin/env " + first
	}
	b.shell = draft.Mention{At: at, Text: first}
}

func (b *batch) rerun(answer string) error {
	rerun, err := draft.Truth(answer)
	b.job.NoRerun = !rerun
	return err
}

func (b *batch) priority(text string, sign int) error {
	n, err := draft.Count(strings.TrimPrefix(text, "-"), 0)
	if b.job.Priority = sign * n; strings.HasPrefix(text, "-") {
		b.job.Priority = -sign * n
	}
	return err
}

// eachPair visits a list like a=1,b. Keys come in lower case.
func eachPair(list, separator string, visit func(key, value string) error) error {
	for entry := range strings.SplitSeq(list, separator) {
		if key, value, _ := strings.Cut(strings.TrimSpace(entry), "="); key != "" {
			if err := visit(strings.ToLower(key), value); err != nil {
				return err
			}
		}
	}
	return nil
}

// qsubSize reads a size in which a bare number is bytes.
func qsubSize(text string) (int64, error) {
	size, err := draft.Size(text, 1)
	return enough(text, size, err)
}
