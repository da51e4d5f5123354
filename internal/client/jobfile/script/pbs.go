package script

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// pbs reads the directives of PBS Professional, OpenPBS and Torque.
type pbs struct {
	*batch
	// join is the value of -j, which merges the two logs.
	join string
	// indexMark separates a log's name from the task's index. It is "-" in Torque and "." in PBS Professional.
	indexMark string
	cpuTime   time.Duration
	// memory, virtual and processes are totals for the whole job, which finish divides among the nodes.
	memory, virtual, virtualPerCore int64
	processes                       int
	// packed says that place=pack puts all chunks on one node.
	packed bool
}

func (p *pbs) option(at draft.Place, words []string) ([]string, error) {
	word, rest := words[0], words[1:]
	if len(word) < 2 || word[0] != '-' {
		return nil, notAnOption(word)
	}
	name, value := word[:2], word[2:]
	switch {
	case word == "-V":
		p.exportAll = true
		return rest, nil
	case word == "-h":
		p.job.Hold = true
		return rest, nil
	case draft.OneOf(word, "-I -X -x"):
		return nil, unsupported(word, "switch the line off with ##PBS, if the job can do without")
	case word == "-n":
		p.job.WholeNode = true
		return rest, nil
	case draft.OneOf(word, "-f -z"):
		p.plan.Ignore(at, word)
		return rest, nil
	case value == "" && len(rest) == 0:
		return nil, fmt.Errorf("%s has no value; give one", name)
	case value == "":
		value, rest = rest[0], rest[1:]
	}
	for strings.HasSuffix(value, ",") && len(rest) > 0 && !strings.HasPrefix(rest[0], "-") {
		value, rest = value+rest[0], rest[1:]
	}
	return rest, withName(name, p.set(at, name, value))
}

func (p *pbs) set(at draft.Place, name, value string) error {
	texts := map[string]*draft.Mention{"-o": &p.stdout, "-e": &p.stderr, "-d": &p.folder, "-w": &p.folder, "-M": &p.mail}
	switch name {
	case "-o", "-e", "-d", "-w", "-M":
		*texts[name] = draft.Mention{At: at, Text: value}
		return refuseURL(value)
	case "-N":
		p.job.Name = value
	case "-l":
		return eachPair(value, ",", func(key, value string) error { return withName(key, p.resource(at, key, value)) })
	case "-J", "-t":
		p.indexMark = map[string]string{"-J": ".", "-t": "-"}[name]
		return p.array(value)
	case "-j":
		p.join = strings.ToLower(value)
		if !draft.OneOf(p.join, "oe eo n") {
			return fmt.Errorf("%q is none of oe, eo and n", value)
		}
	case "-m":
		p.mailEvents(at, value)
	case "-v":
		p.export(at, value)
	case "-S":
		p.useShell(at, value)
	case "-r":
		return p.rerun(value)
	case "-p":
		return p.priority(value, 1)
	case "-F":
		args, err := split(value)
		p.args = args
		return err
	case "-W":
		return p.attributes(at, value)
	case "-a":
		return p.job.SetBegin(draft.QsubBegin(value, time.Now()))
	case "-q":
		p.plan.AddRoute(p.job, at, name+" "+value, job.Route{Partition: value})
	case "-A":
		p.plan.AddRoute(p.job, at, name+" "+value, job.Route{Account: value})
	case "-T":
		return unsupported("a prologue", "run it from the script")
	case "-P", "-k", "-c", "-u", "-R":
		p.plan.Ignore(at, name+" "+value)
	default:
		return errors.New("this is no option of qsub that is known here; mend it, or switch the line off with ##PBS")
	}
	return nil
}

// attributes reads the list of -W.
func (p *pbs) attributes(at draft.Place, list string) error {
	return eachPair(list, ",", func(key, value string) (err error) {
		switch {
		case key == "depend" || strings.HasPrefix(key, "after"):
			parts := strings.Split(cmp.Or(value, key), ":")
			err = after(&p.job.Spec, parts[0], parts[1:])
		case key == "x" && exclusivePolicy().MatchString(value):
			p.job.WholeNode = true
		case key == "x":
			err = p.plan.IgnoreResource(at, "-W x="+value, value, "")
		case key == "max_run_subjobs":
			p.job.AtOnce, err = draft.Count(value, 1)
		case key == "stagein" || key == "stageout":
			err = unsupported(key, "keep the files in the submit folder, which travels with the job")
		default:
			p.plan.Ignore(at, "-W "+key)
		}
		return err
	})
}

// exclusivePolicy matches Moab's names for a node that runs one job at a time.
var exclusivePolicy = draft.Pattern(`(?i)^("?naccesspolicy:)?single(job|task)"?$`)

// resource reads one entry of -l.
func (p *pbs) resource(at draft.Place, key, value string) (err error) {
	j := p.job
	sizes := map[string]*int64{
		"mem": &p.memory, "vmem": &p.virtual, "pmem": &j.MemoryPerCore, "pvmem": &p.virtualPerCore,
		"file": &j.Disk, "jobfs": &j.Disk, "scratch_local": &j.Disk, "scratch_ssd": &j.Disk, "gpu_mem": &j.GPUMemory,
	}
	switch key {
	case "walltime":
		j.Time, err = parseClock(value)
	case "cput", "pcput", "max_walltime":
		p.cpuTime, err = parseClock(value)
	case "ncpus", "procs", "mppwidth":
		p.processes, err = draft.Count(value, 1)
	case "mpiprocs":
		j.NTasks, err = draft.Count(value, 0)
	case "ompthreads":
		j.Env = append(j.Env, "OMP_NUM_THREADS="+value)
	case "container_image":
		j.Container = draft.Mention{At: at, Text: imageOf(value)}
	case "naccesspolicy":
		j.WholeNode = exclusivePolicy().MatchString(value)
	case "prologue", "epilogue":
		err = unsupported("a script before or after the job", "run it from the job's own script")
	case "nodes", "select":
		err = p.chunks(at, key, value)
	case "place":
		p.packed = strings.Contains(value, "pack")
		j.WholeNode = j.WholeNode || strings.Contains(value, "excl")
	case "wd":
		p.startedAtHome = false
	default:
		if sizes[key] == nil {
			err = p.otherResource(at, "the resource", key, value)
		} else {
			*sizes[key], err = qsubSize(value)
		}
	}
	return err
}

// chunks reads 2:ppn=8 or 2:ncpus=8:mem=4gb. Each chunk becomes a node.
func (p *pbs) chunks(at draft.Place, kind, text string) (err error) {
	if strings.Contains(text, "+") {
		return unsupported("a job on nodes of different kinds", "ask for the largest on each")
	}
	j, ranks := p.job, 0
	j.Nodes, j.Cores = 1, 1
	if first, rest, _ := strings.Cut(text, ":"); strings.Trim(first, "0123456789") == "" {
		if j.Nodes, err = draft.Count(first, 1); err != nil {
			return err
		}
		text = rest
	}
	err = eachPair(text, ":", func(key, value string) (err error) {
		switch key {
		case "ppn", "ncpus":
			j.Cores, err = draft.Count(value, 1)
		case "mpiprocs":
			ranks, err = draft.Count(value, 0)
		case "mem":
			j.Memory, err = qsubSize(value)
		case "ompthreads", "gpu_mem", "scratch_local", "scratch_ssd", "container_image":
			err = p.resource(at, key, value)
		default:
			err = p.otherResource(at, "the node property", key, value)
		}
		return err
	})
	if kind == "select" {
		j.NTasks, j.Cores, j.RanksPerNode = j.Nodes*max(ranks, 1), max(j.Cores, ranks), true
	}
	return err
}

func (p *pbs) finish() error {
	j := p.job
	// PBS Professional and Torque also take an image from these variables.
	for _, entry := range j.Env {
		if name, image, _ := strings.Cut(entry, "="); draft.OneOf(name, "CONTAINER_IMAGE PBS_CONTAINERINFO") && j.Container.Text == "" {
			j.Container = draft.Mention{At: j.At, Text: imageOf(image)}
		}
	}
	if p.packed && j.Nodes > 1 {
		j.Resources, j.Nodes = j.Times(j.Nodes), 1
	}
	j.Cores = max(j.Cores, draft.Spread(p.processes, j.Nodes))
	j.Time = cmp.Or(j.Time, p.cpuTime)
	j.Memory = cmp.Or(j.Memory, draft.Spread(p.memory, j.Nodes))
	if j.Memory == 0 && j.MemoryPerCore == 0 {
		j.Memory, j.MemoryPerCore = draft.Spread(p.virtual, j.Nodes), p.virtualPerCore
	}
	return nil
}

func (p *pbs) logs() (stdout, stderr string) {
	variables := map[string]string{
		"PBS_JOBID": draft.TaskNumber, "PBS_JOBNAME": p.fileName(), "PBS_O_WORKDIR": p.job.SentFolder,
		"PBS_ARRAYID": job.TaskPlaceholder, "PBS_ARRAY_INDEX": job.TaskPlaceholder,
	}
	name := func(given, letter string) string {
		usual := p.fileName() + "." + letter + draft.JobNumber
		if len(p.job.Array) > 0 {
			usual += cmp.Or(p.indexMark, ".") + job.TaskPlaceholder
		}
		path := p.qsubLog(strings.ReplaceAll(given, "^array_index^", job.TaskPlaceholder), usual, variables)
		if p.indexMark == "-" && path != os.DevNull && !p.job.Varies(path) {
			path += "-" + job.TaskPlaceholder
		}
		return path
	}
	stdout, stderr = name(p.stdout.Text, "o"), name(p.stderr.Text, "e")
	switch p.join {
	case "oe":
		return stdout, stdout
	case "eo":
		return stderr, stderr
	}
	return stdout, stderr
}
