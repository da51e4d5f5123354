// Package jsdl reads the Job Submission Description Language, with its POSIX and HPC Profile applications.
//
// parse.go reads the XML into a tree of elements. A reader walks the tree and applies each element that it knows.
// JSDL can give a resource for each node or in total, so the reader collects the amounts, and combines them at the
// end.
package jsdl

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"forage/internal/client/jobfile/draft"
)

// Read adds the file's job to the plan.
func Read(plan *draft.Plan, file *draft.File) error {
	document, err := parse(file)
	if err != nil {
		return err
	}
	definition := document.child("jobdefinition")
	if definition.key == "" {
		return file.At(0).Errorf("it is XML, but has no JobDefinition at the top, so it is not JSDL")
	}
	r := reader{plan: plan, job: draft.NewJob(file.At(0)), amounts: map[string]float64{}}
	r.job.Name = draft.Stem(file.Name)
	if err := r.read(definition); err != nil {
		return err
	}
	plan.Jobs = append(plan.Jobs, r.job)
	return r.finish()
}

type reader struct {
	plan              *draft.Plan
	job               *draft.Job
	executable, stdin draft.Mention
	application       string
	// launcher starts the processes of a parallel application.
	launcher string
	// folder is an absolute WorkingDirectory, and stages says that the file has any DataStaging.
	folder draft.Mention
	stages bool
	// amounts has the seconds, bytes and counts that the file gives, by the keys of their elements.
	amounts map[string]float64
}

const (
	// groups are the elements that only contain other elements.
	groups = "jobdefinition jobdescription jobidentification application posixapplication hpcprofileapplication " +
		"spmdapplication resources operatingsystem operatingsystemtype cpuarchitecture"
	// remarks are the elements that are meant for people, and are ignored without a warning.
	remarks = "description jobannotation applicationversion"
	amounts = "walltimelimit cputimelimit individualcputime totalcputime memorylimit " +
		"individualphysicalmemory totalphysicalmemory individualdiskspace totaldiskspace " +
		"individualcpucount totalcpucount totalresourcecount numberofprocesses processesperhost threadsperprocess " +
		"individualvirtualmemory totalvirtualmemory virtualmemorylimit"
)

func (r *reader) read(e *element) error {
	switch {
	case draft.OneOf(e.key, groups):
		for _, child := range e.children {
			if err := r.read(child); err != nil {
				return err
			}
		}
		return nil
	case e.key == "argument":
		r.job.Command = append(r.job.Command, e.text)
		return nil
	case draft.OneOf(e.key, remarks) || e.text == "" && e.label == "" && len(e.children) == 0:
		return nil
	}
	if err := r.set(e); err != nil {
		return e.at.Errorf("%s: %w", e.name, err)
	}
	return nil
}

func (r *reader) set(e *element) (err error) {
	j := r.job
	switch e.key {
	case "jobname":
		j.Name = e.text
	case "applicationname":
		r.application = e.text
	case "executable":
		r.executable.At = e.at
		r.executable.Text, err = draft.Local(e.text)
	case "input":
		r.stdin = draft.Mention{At: e.at, Text: e.text}
	case "output":
		j.Stdout = r.plan.LogName(e.at, "", e.text)
	case "error":
		j.Stderr = r.plan.LogName(e.at, "", e.text)
	case "environment":
		j.Env = append(j.Env, e.label+"="+e.text)
	case "workingdirectory":
		j.WorkDir = filepath.Clean(e.text)
		if !filepath.IsLocal(j.WorkDir) {
			j.WorkDir, r.folder = "", draft.Mention{At: e.at, Text: j.WorkDir}
		}
	case "operatingsystemname":
		j.Require = draft.All(j.Require, "os == "+strconv.Quote(draft.OS(e.text)))
	case "cpuarchitecturename":
		j.Require = draft.All(j.Require, "arch == "+strconv.Quote(draft.Arch(e.text)))
	case "datastaging":
		r.stages, err = true, r.stage(e)
	case "exclusiveexecution":
		j.WholeNode, err = draft.Truth(e.text)
	case "spmdvariation":
		r.launcher = "mpirun"
		if !mpiVariation().MatchString(e.text) {
			err = fmt.Errorf("%s cannot be honoured; use MPI, or start the processes from a script", e.text)
		}
	case "runtimeenvironment":
		j.Need(draft.Software(cmp.Or(e.text, e.child("name").text)))
	case "sweep":
		err = errors.New("this cannot be honoured; remove it, and use --array or --table")
	default:
		if draft.OneOf(e.key, amounts) {
			r.amounts[e.key], err = amount(e)
		} else {
			err = r.plan.IgnoreResource(e.at, e.name, e.name+" "+e.label+" "+e.child("name").text, cmp.Or(e.text, e.child("value").text))
		}
	}
	return err
}

var mpiVariation = draft.Pattern(`(?i)mpi|mvapich|poe$`)

// amount returns an element's number. For a range it returns the lower bound, or the upper bound if that is the only
// one.
func amount(e *element) (float64, error) {
	text := cmp.Or(e.text, e.child("exact").text, e.child("lowerboundedrange").text,
		e.child("range").child("lowerbound").text, e.child("upperboundedrange").text)
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || !(n >= 0 && n <= 1<<50) {
		return 0, fmt.Errorf("%q is not a number of seconds, bytes or processors", text)
	}
	return n, nil
}

// stage reads a DataStaging element, which names an input, an output or both.
func (r *reader) stage(e *element) error {
	j, name := r.job, e.child("filename").text
	source, target := e.child("source"), e.child("target")
	switch {
	case name == "":
		return errors.New("it has no FileName; add one")
	case strings.EqualFold(e.child("creationflag").text, "append"):
		return errors.New("a file cannot be appended to; use the CreationFlag overwrite")
	}
	if source.key != "" {
		if _, err := r.plan.StageIn(j, draft.Place{}, cmp.Or(source.child("uri").text, name), name); err != nil {
			return err
		}
		j.Sends[len(j.Sends)-1].At = e.at
	}
	place, uri := filepath.Join(j.WorkDir, name), target.child("uri").text
	if source.key != "" && target.key == "" {
		return nil
	} else if draft.IsOnServer(uri) {
		return r.plan.AddURLOutput(j, draft.Place{}, place, uri) // the caller adds the place
	}
	path, err := draft.Local(uri)
	return cmp.Or(err, r.addOutput(place, filepath.Clean(cmp.Or(path, place))))
}

// addOutput has a file come back under the name of its target. An absolute target makes its folder the job's.
func (r *reader) addOutput(place, target string) error {
	j := r.job
	if !filepath.IsLocal(target) {
		target = r.plan.Abs(target)
		j.Folder = cmp.Or(j.Folder, filepath.Dir(target))
		below, inside := draft.Below(j.Folder, target)
		if !inside {
			return fmt.Errorf("the outputs go to one folder, which is %s; give %s a target in that", j.Folder, place)
		}
		target = below
	}
	if target != place {
		from, _ := filepath.Rel(filepath.Clean(j.WorkDir), place)
		to, _ := filepath.Rel(filepath.Clean(j.WorkDir), target)
		j.Renames = append(j.Renames, draft.Move{From: from, To: to})
	}
	j.Outputs = append(j.Outputs, target)
	return nil
}

// useFolder deals with an absolute WorkingDirectory. A job that stages its files has the same ones in a directory of its own.
func (r *reader) useFolder() {
	j := r.job
	switch {
	case r.folder.Text == "":
	case r.stages:
		r.plan.Warn(r.folder.At, "the job starts in a directory of its own with its staged files, and not in %s", r.folder.Text)
	default:
		j.Folder = r.plan.Abs(r.folder.Text)
		j.HomeReasons = append(j.HomeReasons, draft.HomeReason{
			At: r.folder.At, Why: "it starts in " + j.Folder, Fix: "remove WorkingDirectory, and list its files with DataStaging",
		})
	}
}

func (r *reader) finish() error {
	j, a := r.job, r.amounts
	if r.executable.Text == "" {
		return j.At.Errorf("there is no Executable; add one, since an ApplicationName like %q means nothing at other sites",
			r.application)
	}
	count := func(n float64) int { return int(math.Ceil(min(n, 1<<21))) }
	threads := max(a["threadsperprocess"], 1)
	processors := count(cmp.Or(a["totalcpucount"], a["numberofprocesses"]*threads))
	j.Nodes, j.Cores = count(a["totalresourcecount"]), count(cmp.Or(a["individualcpucount"], a["processesperhost"]*threads))
	if j.Nodes == 0 && j.Cores > 0 {
		j.Nodes = draft.Spread(processors, j.Cores)
	}
	j.Cores = cmp.Or(j.Cores, draft.Spread(processors, j.Nodes))
	nodes, cores := float64(max(j.Nodes, 1)), float64(max(j.Cores, 1))
	j.Memory = int64(cmp.Or(a["individualphysicalmemory"], a["totalphysicalmemory"]/nodes, a["memorylimit"],
		a["individualvirtualmemory"], a["totalvirtualmemory"]/nodes, a["virtualmemorylimit"]))
	j.Disk = int64(cmp.Or(a["individualdiskspace"], a["totaldiskspace"]/nodes))
	seconds := cmp.Or(a["walltimelimit"], a["cputimelimit"], a["individualcputime"], a["totalcputime"]/nodes/cores)
	j.Time = time.Duration(min(seconds, 1e9)) * time.Second
	if j.Memory > 0 && j.Memory < draft.MiB {
		return j.At.Errorf("its memory is %d bytes, which is too little to run anything; JSDL counts in bytes", j.Memory)
	}
	for _, log := range [...]*string{&j.Stdout, &j.Stderr} {
		if *log != "" {
			*log = filepath.Join(j.WorkDir, *log)
		}
	}
	r.useFolder()
	r.addProgram()
	j.NTasks = count(a["numberofprocesses"])
	if a["threadsperprocess"] > 0 {
		j.Env = append(j.Env, "OMP_NUM_THREADS="+strconv.Itoa(count(threads)))
	}
	switch {
	case r.launcher != "" && j.NTasks > 0:
		j.Command = append([]string{r.launcher, "-n", strconv.Itoa(j.NTasks)}, j.Command...)
	case r.launcher != "" || j.NTasks > 1:
		j.Command = append([]string{cmp.Or(r.launcher, "srun")}, j.Command...)
	}
	return nil
}

// addProgram adds the executable and the standard input.
func (r *reader) addProgram() {
	j := r.job
	if len(j.HomeReasons) > 0 { // both are in the folder in which it runs
		j.Stdin, j.Command = r.stdin.Text, append([]string{draft.Join(j.Folder, r.executable.Text)}, j.Command...)
		return
	}
	if r.stdin.Text != "" && r.stdin.Text != os.DevNull {
		j.Stdin = filepath.Join(j.WorkDir, r.plan.PlaceOf(".", r.stdin.Text))
		if !j.Brings(j.Stdin) {
			j.Sends = append(j.Sends, draft.Send{At: r.stdin.At, Source: r.stdin.Text, Path: j.Stdin})
		}
	}
	r.plan.AddExecutable(j, r.executable.At, r.executable.Text)
}
