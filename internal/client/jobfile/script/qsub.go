package script

import (
	"cmp"
	"errors"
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

// parseClock parses a time like [[[D:]H:]M:]S, of which only Torque has the days. A part may be empty.
func parseClock(text string) (time.Duration, error) {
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

// refuseTinySize refuses a size under 1 MiB. A bare number means bytes here, so such a size is almost surely missing
// its unit.
func refuseTinySize(text string, size int64, err error) (int64, error) {
	if err == nil && size > 0 && size < draft.MiB {
		return 0, fmt.Errorf("%s means %d bytes, which is too little to run anything; add a unit, as in 4G", text, size)
	}
	return size, err
}

// qsubLog names a log as PBS and Grid Engine both do. It returns the given path with its variables filled. If that is
// empty or a folder, the log has the usual name in it.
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
	info, err := os.Stat(draft.Join(filepath.Join(b.job.SentFolder, b.job.WorkDir), given))
	if given == "" || strings.HasSuffix(given, "/") || err == nil && info.IsDir() {
		return filepath.Join(given, usual)
	}
	return given
}

// fileName returns the job's name in a form that can be a file's name.
func (b *batch) fileName() string { return strings.ReplaceAll(b.job.Name, "/", "_") }

// mailEvents reads the letters of -m.
func (b *batch) mailEvents(at draft.Place, letters string) {
	letters = strings.ToLower(letters)
	b.notify(at, strings.Contains(letters, "e"), strings.ContainsAny(letters, "af"), strings.ContainsAny(letters, "bs"))
}

// useShell reads a list like /bin/bash,/bin/zsh@host, and takes the first shell.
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

// priority sets the job's priority. sign is -1 for an option like --nice, where a higher number means later.
func (b *batch) priority(text string, sign int) error {
	n, err := draft.Count(strings.TrimPrefix(text, "-"), 0)
	if strings.HasPrefix(text, "-") {
		n = -n
	}
	b.job.Priority = sign * n
	return err
}

// eachPair calls visit for each entry of a list like a=1,b, with the key in lower case.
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

// otherResource reads a request whose name each site chooses for itself. Most mean nothing elsewhere, but sites have many names
// for GPUs.
func (b *batch) otherResource(at draft.Place, kind, key, value string) (err error) {
	j, isCount := b.job, draft.OneOf(key, "gpu gpus ngpu ngpus gpu_card cuda accelerator naccelerators")
	isModel := draft.OneOf(key, "gpu_type gputype gpu_model accelerator_model")
	switch wanted, notTruth := draft.Truth(cmp.Or(value, "yes")); {
	case isCount && notTruth != nil:
		j.GPUs, err = draft.Count(value, 0)
	case isCount && !wanted:
		j.GPUs = 0
	case isCount, key == "feature" && value == "gpu":
		j.GPUs = max(j.GPUs, 1)
	case isModel && strings.ContainsAny(value, "*|!&"):
		err = unsupported("a pattern", "name one model, or use --require with gpu_model")
	case isModel:
		j.GPUType = value
	case value == "" && gpuProperty().MatchString(key):
		j.GPUType, j.GPUs = key, max(j.GPUs, 1)
	case key == "gpu_c":
		err = j.NeedGPUCapability(value)
	case key == "gpu_cap": // as in cuda80
		digits := strings.TrimLeft(value, "cudasm_")
		last := max(len(digits)-1, 0)
		err = j.NeedGPUCapability(digits[:last] + "." + digits[last:])
	case key == "arch" && processorName().MatchString(value):
		j.Require = draft.All(j.Require, "arch == "+strconv.Quote(draft.Arch(processorName().FindString(value))))
	case key == "feature" || key == "gres":
		err = b.plan.IgnoreResource(at, kind+" "+key, value, "")
	default:
		err = b.plan.IgnoreResource(at, kind+" "+key, key, value)
	}
	return err
}

var (
	processorName = draft.Pattern(`amd64|x86_64|arm64|aarch64`)
	// gpuProperty matches the models after which sites name their nodes with GPUs.
	gpuProperty = draft.Pattern(`^(k80|t4|l40s?|[pvahb]100|g?h200|b200)$`)
)

// imageOf returns the image of a setting that names one in a registry, unless there is such a file.
func imageOf(name string) string {
	if _, err := os.Stat(name); err == nil || strings.Contains(name, "://") || filepath.IsAbs(name) || filepath.Ext(name) == ".sif" {
		return name
	}
	return "docker://" + name
}

// refuseURL keeps a URL from being read as qsub's HOST:PATH.
func refuseURL(path string) error {
	if strings.Contains(path, "://") {
		return errors.New("this takes a path, and not a URL; use --input and --to for those")
	}
	return nil
}

// qsubSize reads a size in which a bare number is bytes.
func qsubSize(text string) (int64, error) {
	size, err := draft.Size(text, 1)
	return refuseTinySize(text, size, err)
}
