package script

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// These lists hold the long options of sbatch, by what Forage does with them.
const (
	// slurmHonoured are the options that Forage follows.
	slurmHonoured = "account array chdir container container-image cpus-per-gpu cpus-per-task dependency error export gpus " +
		"gpus-per-node gpus-per-task gres input job-name mail-type mail-user mem mem-per-cpu mem-per-gpu " +
		"begin comment nodes ntasks ntasks-per-gpu ntasks-per-node open-mode output partition priority qos signal " +
		"tasks-per-node time tmp workdir"
	// slurmSiteOnly are the options that have a meaning only at the old site.
	slurmSiteOnly = "acctg-freq batch cluster cluster-constraint clusters core-spec cores-per-socket " +
		"cpu-freq cpu_bind cpu-bind delay-boot distribution exclude extra extra-node-info gid gpu-bind " +
		"gpu_cmode gpu-freq gres-flags hint kill-on-invalid-dep licenses mcs-label mem-bind network nodefile " +
		"nodelist ntasks-per-core ntasks-per-socket power prefer profile reservation " +
		"sockets-per-node switches thread-spec threads-per-core time-min uid wait-all-nodes wckey"
	// slurmWarned are options that Forage follows in part, or not at all.
	slurmWarned = "constraint deadline mincpus"
	// slurmRefused are the options that would change the result, and that Forage cannot follow.
	slurmRefused = "bb bbf container-mounts export-file gpus-per-socket tres-per-task wrap"
	// slurmSwitches take no value, or take one only after an =.
	slurmSwitches = "contiguous exclusive get-user-env hold ignore-pbs nice no-kill no-requeue overcommit oversubscribe " +
		"parsable propagate quiet reboot requeue share spread-job test-only use-min-nodes verbose wait"
)

var slurmOptions = strings.Fields(strings.Join(
	[]string{slurmHonoured, slurmSiteOnly, slurmWarned, slurmRefused, slurmSwitches}, " "))

// slurmLetters has the long name of each option of one letter.
var slurmLetters = map[byte]string{
	'a': "array", 'A': "account", 'b': "begin", 'B': "extra-node-info", 'c': "cpus-per-task", 'C': "constraint",
	'd': "dependency", 'D': "chdir", 'e': "error", 'F': "nodefile", 'G': "gpus", 'H': "hold",
	'i': "input", 'J': "job-name", 'k': "no-kill", 'L': "licenses", 'm': "distribution", 'M': "clusters",
	'n': "ntasks", 'N': "nodes", 'o': "output", 'O': "overcommit", 'p': "partition", 'q': "qos",
	'Q': "quiet", 's': "oversubscribe", 'S': "core-spec", 't': "time", 'v': "verbose", 'w': "nodelist",
	'W': "wait", 'x': "exclude",
}

// slurm reads the directives of sbatch. Slurm's "tasks" are Forage's MPI ranks.
type slurm struct {
	*batch
	tasks, tasksPerNode, tasksPerGPU, cpusPerTask, cpusPerGPU, minCPUs, gpus, gpusPerTask int
	// memoryOption is the one of --mem, --mem-per-cpu and --mem-per-gpu that was given.
	memoryOption string

	// These are for the look-alike of sbatch.
	isForSbatch bool
	overrides   [][]Option
	left        []Option
}

func (s *slurm) option(at draft.Place, words []string) ([]string, error) {
	word, rest := words[0], words[1:]
	var name, value string
	var given bool
	switch {
	case word == "hetjob" || word == "packjob":
		return nil, unsupported("a heterogeneous job", "submit each part as a job of its own")
	case strings.HasPrefix(word, "--"):
		name, value, given = strings.Cut(word[2:], "=")
		name = longOption(strings.ToLower(name))
		if name == "" {
			return nil, fmt.Errorf("%s is no option of sbatch that is known here; mend it, or switch the line off with ##SBATCH", word)
		}
	case len(word) > 1 && word[0] == '-' && slurmLetters[word[1]] != "":
		if long, _, _ := strings.Cut(word[1:], "="); slices.Contains(slurmOptions, long) {
			return nil, fmt.Errorf("%s would be read as %s; write -%[1]s", word, word[:2])
		}
		name, value, given = slurmLetters[word[1]], strings.TrimPrefix(word[2:], "="), len(word) > 2
	default:
		return nil, notAnOption(word)
	}
	if !given && !draft.OneOf(name, slurmSwitches) && len(rest) > 0 && !strings.HasPrefix(rest[0], "--") {
		value, rest = rest[0], rest[1:]
	}
	mayBeBlank := draft.OneOf(name, "account comment mail-user partition qos "+slurmSiteOnly)
	if given && value == "" && mayBeBlank && (len(rest) == 0 || strings.HasPrefix(rest[0], "-")) {
		return rest, nil // a template has a blank here that the user did not fill in
	}
	if (value == "" || value == "=") && !draft.OneOf(name, slurmSwitches) {
		return nil, fmt.Errorf("--%s has no value; write --%[1]s=VALUE, with no spaces around the =", name)
	}
	return rest, s.set(at, name, value)
}

// SlurmOption returns the long name of an option of sbatch, which is given by that or by its letter, or "".
func SlurmOption(name string) string {
	if len(name) == 1 {
		return slurmLetters[name[0]]
	} else if slices.Contains(slurmOptions, name) {
		return name
	}
	return ""
}

// longOption returns an option's full name, or "" if it has none. sbatch accepts any abbreviation that fits only one
// option.
func longOption(name string) string {
	if slices.Contains(slurmOptions, name) {
		return name
	}
	longer := slices.DeleteFunc(slices.Clone(slurmOptions), func(o string) bool { return !strings.HasPrefix(o, name) })
	if len(longer) == 1 {
		return longer[0]
	}
	return ""
}

func (s *slurm) set(at draft.Place, name, value string) (err error) {
	if s.isForSbatch {
		if done, err := s.setForSbatch(at, name, value); done {
			return err
		}
	}
	j := s.job
	counts := map[string]*int{
		"ntasks": &s.tasks, "ntasks-per-node": &s.tasksPerNode, "tasks-per-node": &s.tasksPerNode, "ntasks-per-gpu": &s.tasksPerGPU,
		"cpus-per-task": &s.cpusPerTask, "cpus-per-gpu": &s.cpusPerGPU, "mincpus": &s.minCPUs,
	}
	gpus := map[string]*int{"gpus": &s.gpus, "gpus-per-node": &j.GPUs, "gpus-per-task": &s.gpusPerTask}
	texts := map[string]*draft.Mention{
		"output": &s.stdout, "error": &s.stderr, "input": &s.stdin, "chdir": &s.folder, "workdir": &s.folder,
		"mail-user": &s.mail, "container": &j.Container, "container-image": &j.Container,
	}
	switch {
	case counts[name] != nil:
		*counts[name], err = draft.Count(value, 1)
	case gpus[name] != nil:
		*gpus[name], err = s.countGPUs(value)
	case texts[name] != nil:
		*texts[name] = draft.Mention{At: at, Text: value}
	case draft.OneOf(name, slurmSiteOnly):
		s.plan.Ignore(at, "--"+name)
	case draft.OneOf(name, slurmRefused), name == "test-only":
		return unsupported("--"+name, "switch the line off with ##SBATCH, if the job can do without")
	case strings.HasPrefix(name, "mem"):
		err = s.memory(name, value)
	default:
		err = s.setOther(at, name, value)
	}
	return withName("--"+name, err)
}

func (s *slurm) setOther(at draft.Place, name, value string) (err error) {
	j := s.job
	switch name {
	case "job-name":
		j.Name = value
	case "partition":
		s.plan.AddRoute(j, at, "--partition", job.Route{Partition: value})
	case "account":
		s.plan.AddRoute(j, at, "--account", job.Route{Account: value})
	case "qos":
		s.plan.AddRoute(j, at, "--qos", job.Route{QOS: value})
	case "nodes":
		least, _, _ := strings.Cut(value, "-")
		j.Nodes, err = draft.Count(least, 1)
	case "time":
		if j.Time, err = SlurmTime(value); err == nil && j.Time == 0 {
			s.plan.Warn(at, "every job has a time limit here, so it gets the site's default unless you add --time")
		}
	case "tmp":
		j.Disk, err = draft.Size(value, draft.MiB)
	case "array":
		err = s.array(value)
	case "gres":
		err = s.genericResources(at, value)
	case "dependency":
		err = SlurmDependency(&j.Spec, value)
	case "begin":
		err = j.SetBegin(draft.Begin(value, time.Now()))
	case "comment":
		j.Comment = value
	case "signal":
		j.TimeSignal, err = slurmSignal(value)
	case "open-mode":
		j.AppendLogs = strings.EqualFold(value, "append")
		if !j.AppendLogs && !strings.EqualFold(value, "truncate") {
			err = fmt.Errorf("%q is no mode; write append or truncate", value)
		}
	case "exclusive": // with a value, it only keeps other people's jobs off the node
		j.WholeNode = value == ""
		if !j.WholeNode {
			s.plan.Ignore(at, "--exclusive="+value)
		}
	case "hold":
		j.Hold = true
	case "export":
		first, rest, _ := strings.Cut(value, ",")
		s.exportAll = strings.EqualFold(first, "all")
		if draft.OneOf(strings.ToLower(first), "all none nil") {
			value = rest
		}
		s.export(at, value)
	case "mail-type":
		events := strings.Split(strings.ToUpper(value), ",")
		has := func(event string) bool { return slices.Contains(events, event) }
		s.notify(at, has("END") || has("ALL"), has("FAIL") || has("TIME_LIMIT"), !has("NONE"))
	case "no-requeue", "requeue":
		j.NoRerun = name == "no-requeue"
	case "nice":
		err = s.priority(cmp.Or(value, "100"), -1)
	case "priority":
		err = s.priority(value, 1)
	default:
		s.plan.Warn(at, "--%s is ignored%s", name, slurmAdvice[name])
	}
	return err
}

// slurmAdvice has the end of the warning for some of the options that are ignored.
var slurmAdvice = map[string]string{
	"constraint": `, since each site names its own features; to insist on one, add --require '"NAME" in features'`,
	"wait":       "; use `forage wait`",
}

var slurmSignalForm = draft.Pattern(`(?i)^(?:([BR]{1,2}):)?(?:SIG)?([A-Z\d]+)(?:@(\d{1,5}))?$`)

// slurmSignal reads [B:]SIGNAL[@SECONDS]. With B the signal goes to the script alone, and without it to the script's steps.
func slurmSignal(text string) (*job.TimeSignal, error) {
	parts := slurmSignalForm().FindStringSubmatch(strings.ToUpper(text))
	if parts == nil {
		return nil, fmt.Errorf("%q is not a signal and a time; write it like B:USR1@60", text)
	}
	seconds, _ := strconv.Atoi(cmp.Or(parts[3], "60"))
	signal := &job.TimeSignal{Signal: parts[2], Before: time.Duration(seconds) * time.Second, To: job.StepsOnly}
	if number, err := strconv.Atoi(signal.Signal); err == nil {
		signal.Signal = cmp.Or(strings.TrimPrefix(unix.SignalName(unix.Signal(number)), "SIG"), signal.Signal)
	}
	if strings.Contains(parts[1], "B") {
		signal.To = job.CommandOnly
	}
	return signal, nil
}

func (s *slurm) memory(name, value string) error {
	if s.memoryOption != "" && s.memoryOption != name {
		return fmt.Errorf("it contradicts --%s; keep one", s.memoryOption)
	}
	size, err := draft.Size(value, draft.MiB)
	s.memoryOption, s.wholeMemory = name, size == 0
	s.job.Memory, s.job.MemoryPerCore, s.memoryPerGPU = 0, 0, 0
	targets := map[string]*int64{"mem": &s.job.Memory, "mem-per-cpu": &s.job.MemoryPerCore, "mem-per-gpu": &s.memoryPerGPU}
	*targets[name] = size
	return err
}

// countGPUs reads [TYPE:]N, and keeps the type for the job.
func (s *slurm) countGPUs(value string) (count int, err error) {
	count, gpuType, err := draft.GPUs(value)
	s.job.GPUType = cmp.Or(gpuType, s.job.GPUType)
	return count, err
}

// genericResources reads --gres. Forage understands only its GPUs.
func (s *slurm) genericResources(at draft.Place, list string) (err error) {
	for entry := range strings.SplitSeq(list, ",") {
		if kind, rest, _ := strings.Cut(strings.TrimPrefix(entry, "gres/"), ":"); strings.EqualFold(entry, "none") {
			s.job.GPUs, s.job.GPUType = 0, ""
		} else if !strings.EqualFold(kind, "gpu") && s.isForSbatch {
			return unsupported(entry, "only GPUs can be asked for")
		} else if !strings.EqualFold(kind, "gpu") {
			s.plan.Ignore(at, "--gres="+entry)
		} else if s.job.GPUs, err = s.countGPUs(cmp.Or(rest, "1")); err != nil {
			break
		}
	}
	return err
}

// SlurmDependency makes a job wait as the value of --dependency says. A bare ID means afterany.
func SlurmDependency(spec *job.Spec, list string) error {
	if strings.Contains(list, "?") {
		return unsupported("waiting for any one of several jobs", "join them with commas to wait for all")
	}
	for entry := range strings.SplitSeq(list, ",") {
		parts := strings.Split(entry, ":")
		if _, err := draft.JobID(entry); err == nil && !strings.HasPrefix(entry, "after") {
			parts = []string{"afterany", entry}
		}
		if err := after(spec, strings.ToLower(parts[0]), parts[1:]); err != nil {
			return err
		}
	}
	return nil
}

var slurmClock = draft.Pattern(`^(?:(\d{1,5})-)?(\d{1,7})(?::(\d{1,7}))?(?::(\d{1,7}))?$`)

// SlurmTime parses a time in any of Slurm's forms. It returns 0 for no limit.
func SlurmTime(text string) (time.Duration, error) {
	if draft.OneOf(strings.ToLower(text), "-1 infinite unlimited") {
		return 0, nil
	}
	parts := slurmClock().FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("%q is not a time; write MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS", text)
	}
	units := [...]int{24 * 3600, 3600, 60, 1}
	if parts[1] == "" && parts[4] == "" {
		units = [...]int{0, 60, 1, 0}
	}
	seconds := 0
	for i, unit := range units {
		n, _ := strconv.Atoi(parts[i+1])
		seconds += n * unit
	}
	return draft.Time(strconv.Itoa(draft.Spread(seconds, 60)), time.Minute) // Slurm rounds up to whole minutes
}

func (s *slurm) finish() error {
	if err := s.applyOverrides(); err != nil {
		return err
	}
	j := s.job
	if j.Nodes == 0 && s.tasks > 0 && s.tasksPerNode > 0 {
		j.Nodes = draft.Spread(s.tasks, s.tasksPerNode)
	}
	j.Nodes = max(j.Nodes, 1)
	if s.tasksPerGPU > 0 {
		// With --ntasks-per-gpu, the number of GPUs gives the number of ranks, or the other way round.
		j.GPUs = cmp.Or(j.GPUs, draft.Spread(s.gpus, j.Nodes), draft.Spread(s.tasks, j.Nodes*s.tasksPerGPU))
		if j.GPUs == 0 {
			return j.At.Errorf("--ntasks-per-gpu needs a number of GPUs or of tasks; add --gpus or --ntasks")
		}
		s.tasksPerNode = s.tasksPerGPU * j.GPUs
	}
	j.NTasks, j.RanksPerNode = cmp.Or(s.tasks, j.Nodes*max(s.tasksPerNode, 1)), s.tasks == 0
	j.Nodes = min(j.Nodes, j.NTasks) // as sbatch does
	perNode := draft.Spread(j.NTasks, j.Nodes)
	j.GPUs = cmp.Or(j.GPUs, s.gpusPerTask*perNode, draft.Spread(s.gpus, j.Nodes))
	j.Cores = max(perNode*max(s.cpusPerTask, 1), s.cpusPerGPU*j.GPUs, s.minCPUs)
	return nil
}
