package script

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// These lists hold the options of Grid Engine's qsub, by what Forage does with them.
const (
	gridEngineSiteOnly = "-A -R -ac -ar -binding -c -ckpt -dc -dl -jc -js -jsv -masterq -pty -sc -shell -sync -w -now -xd"
	gridEngineSwitches = "-V -cwd -hard -soft -notify -terse -clear -h -verify"
	gridEngineHonoured = "-M -N -P -S -a -b -e -hold_jid -hold_jid_ad -i -j -l -m -o -p -pe -q -r -t -tc -v -wd"
)

// usualNotice is the time that a queue of Grid Engine leaves between its warning and the end of a job.
const usualNotice = time.Minute

// gridEngine reads the directives of Grid Engine's qsub.
type gridEngine struct {
	*batch
	// join says that -j merges the two logs. soft says that -soft makes the requests that follow optional.
	join, soft bool
	// Several resources can give the time or the memory. These arrays have them in order of preference, hard limits
	// first, and the first that is set counts.
	times    [3]time.Duration
	memories [3]int64
	// hasOptions says that some option has been read, and notifies that one is -notify.
	hasOptions, notifies bool
}

func (g *gridEngine) option(at draft.Place, words []string) ([]string, error) {
	name, values := words[0], 1
	if name == "-clear" && g.hasOptions {
		return nil, unsupported("-clear after other options", "remove those, or move it to the top")
	}
	g.hasOptions = true
	if lower := strings.ToLower(name); len(name) > 2 && draft.OneOf(lower, gridEngineSwitches+" "+gridEngineHonoured) {
		name = lower
	}
	switch {
	case name == "-pe":
		values = 2
	case draft.OneOf(name, gridEngineSwitches):
		return words[1:], g.setSwitch(name)
	case !strings.HasPrefix(name, "-"):
		return nil, notAnOption(name)
	case !draft.OneOf(name, gridEngineHonoured+" "+gridEngineSiteOnly):
		return nil, fmt.Errorf("%s is no option of qsub that is known here; mend it, or switch the line off with ##$", name)
	}
	if len(words) <= values {
		return nil, fmt.Errorf("%s lacks a value; give one", name)
	}
	value, rest := words[values], words[values+1:]
	for (strings.HasSuffix(value, ",") || name == "-binding") && len(rest) > 0 && !strings.HasPrefix(rest[0], "-") {
		value, rest = value+rest[0], rest[1:]
	}
	return rest, withName(name, g.set(at, name, value))
}

func (g *gridEngine) setSwitch(name string) error {
	switch name {
	case "-V":
		g.exportAll = true
	case "-cwd":
		g.startedAtHome = false
	case "-soft", "-hard":
		g.soft = name == "-soft"
	case "-h":
		g.job.Hold = true
	case "-verify":
		return unsupported(name, "switch the line off with ##$, if the job can do without")
	case "-notify":
		g.notifies = true
	}
	return nil
}

func (g *gridEngine) set(at draft.Place, name, value string) (err error) {
	j := g.job
	texts := map[string]*draft.Mention{"-o": &g.stdout, "-e": &g.stderr, "-i": &g.stdin, "-wd": &g.folder, "-M": &g.mail}
	if strings.EqualFold(value, "none") && draft.OneOf(name, "-hold_jid -hold_jid_ad -P -A") {
		return nil
	}
	switch name {
	case "-o", "-e", "-i", "-wd", "-M":
		*texts[name] = draft.Mention{At: at, Text: value}
		err = refuseURL(value)
	case "-xd":
		err = unsupported("an option of Docker", "remove it, and use --mount for folders")
	case "-N":
		j.Name = value
	case "-pe":
		least, most, _ := strings.Cut(value, "-")
		if j.Cores, err = draft.Count(cmp.Or(least, "1"), 1); most != "" && most != least {
			g.plan.Warn(at, "of the range %s, the job gets the least; add --cores for more", value)
		}
	case "-l":
		err = eachPair(value, ",", func(key, value string) error { return withName(key, g.resource(at, key, value)) })
	case "-t":
		if err = g.array(value); err == nil && j.Array[0].First < 1 {
			err = fmt.Errorf("tasks are numbered from 1, and %s starts at 0", value)
		}
	case "-tc":
		j.AtOnce, err = draft.Count(value, 0)
	case "-j":
		g.join, err = draft.Truth(value)
	case "-m":
		g.mailEvents(at, value)
	case "-v":
		g.export(at, value)
	case "-S":
		g.useShell(at, value)
	case "-r":
		err = g.rerun(value)
	case "-p":
		err = g.priority(value, 1)
	case "-hold_jid", "-hold_jid_ad":
		err = after(&j.Spec, "afterany", strings.Split(value, ","))
	case "-a":
		err = j.SetBegin(draft.QsubBegin(value, time.Now()))
	case "-q":
		g.plan.AddRoute(j, at, name+" "+value, job.Route{Partition: value})
	case "-P":
		g.plan.AddRoute(j, at, name+" "+value, job.Route{Account: value})
	case "-b": // the file is a script, whatever this says
	default:
		g.plan.Ignore(at, name+" "+value)
	}
	return err
}

func (g *gridEngine) resource(at draft.Place, key, value string) (err error) {
	times := map[string]int{"h_rt": 0, "s_rt": 1, "h_cpu": 2, "s_cpu": 2}
	memories := map[string]int{
		"h_rss": 0, "m_mem_free": 0, "mem": 0,
		"h_vmem": 1, "h_data": 1,
		"s_vmem": 2, "mem_free": 2, "mf": 2, "virtual_free": 2, "vf": 2, "mem_per_core": 2, "rmem": 2,
	}
	timeRank, isTime := times[key]
	memoryRank, isMemory := memories[key]
	switch {
	case g.soft:
		g.plan.Ignore(at, "the soft request for "+key)
	case strings.EqualFold(value, "infinity"):
		g.plan.Warn(at, "every job has limits here, so it gets the site's default for %s", key)
	case isTime && strings.Count(value, ":") == 1:
		return fmt.Errorf("%q could be hours or minutes; write it as HOURS:MINUTES:SECONDS", value)
	case isTime:
		g.times[timeRank], err = parseClock(value)
	case isMemory:
		g.memories[memoryRank], err = gridEngineSize(value)
	case draft.OneOf(key, "exclusive excl"):
		g.job.WholeNode, err = draft.Truth(cmp.Or(value, "true"))
	case key == "docker":
	case key == "docker_images":
		g.job.Container = draft.Mention{At: at, Text: imageOf(strings.Trim(value, "*"))}
	case draft.OneOf(key, "gpu_mem gpu_memory"):
		g.job.GPUMemory, err = gridEngineSize(value)
	case draft.OneOf(key, "tmpfs tmp_free scratch"):
		g.job.Disk, err = gridEngineSize(value)
	default:
		err = g.otherResource(at, "the resource", key, value)
	}
	return err
}

// gridEngineSize parses a size in which k, m, g and t are powers of 1000, and K, M, G and T are powers of 1024.
func gridEngineSize(text string) (int64, error) {
	number := strings.TrimRight(text, "kmgt")
	n, err := strconv.ParseFloat(number, 64)
	if err != nil || len(text) != len(number)+1 {
		return qsubSize(text)
	}
	size, err := draft.Bytes(n * math.Pow(1000, float64(1+strings.Index("kmgt", text[len(number):]))))
	return refuseTinySize(text, size, err)
}

func (g *gridEngine) finish() error {
	g.job.Time, g.job.MemoryPerCore = cmp.Or(g.times[:]...), cmp.Or(g.memories[:]...)
	// Grid Engine warns a job with USR1 at its soft limit, and with USR2 before it kills one that has -notify.
	notice := min(usualNotice, cmp.Or(g.job.Time/10, usualNotice))
	if soft := g.times[1]; soft > 0 && soft <= g.job.Time {
		g.job.TimeSignal = &job.TimeSignal{Signal: "USR1", Before: cmp.Or(g.job.Time-soft, notice)}
	} else if g.notifies {
		g.job.TimeSignal = &job.TimeSignal{Signal: "USR2", Before: notice}
	}
	return nil
}

func (g *gridEngine) logs() (stdout, stderr string) {
	variables := map[string]string{"JOB_ID": draft.JobNumber, "JOB_NAME": g.fileName(), "TASK_ID": "undefined", "HOSTNAME": "node"}
	usual := draft.JobNumber
	if len(g.job.Array) > 0 {
		variables["TASK_ID"], usual = job.TaskPlaceholder, draft.JobNumber+"."+job.TaskPlaceholder
	}
	if g.stdin.Text != "" {
		g.stdin.Text = g.qsubLog(g.stdin.Text, "", variables)
	}
	stdout = g.qsubLog(g.stdout.Text, g.fileName()+".o"+usual, variables)
	if g.join {
		return stdout, stdout
	}
	return stdout, g.qsubLog(g.stderr.Text, g.fileName()+".e"+usual, variables)
}
