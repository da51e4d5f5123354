// Package rsl reads Globus RSL, and NorduGrid's xRSL, which extends it.
//
// A job is written as a conjunction of relations, like &(executable="run.sh")(count=4). parse.go gives the relations
// of each job in the file. A reader then applies them one by one, and its finish method combines those that depend on
// each other.
package rsl

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// unsupportedAttributes would change the result, and Forage cannot follow them.
const unsupportedAttributes = "starttime restart"

// nordugridAttributes are those of xRSL that Globus does not know.
const nordugridAttributes = "inputfiles outputfiles executables jobname walltime cputime gridtime memory disk join " +
	"gmlog notify runtimeenvironment countpernode exclusiveexecution architecture cluster lifetime rerun opsys middleware"

// Read adds the file's jobs to the plan.
func Read(plan *draft.Plan, file *draft.File) error {
	jobs, err := parse(file)
	if err != nil {
		return err
	}
	for _, relations := range jobs {
		r := reader{plan: plan, job: draft.NewJob(file.At(0)), isNorduGrid: strings.EqualFold(filepath.Ext(file.Name), ".xrsl")}
		r.job.Name, r.job.ReturnChanged = draft.Stem(file.Name), true // unless the file goes on to list its outputs
		for _, relation := range relations {
			if err := r.set(relation); err != nil {
				return relation.at.Errorf("%s: %w", relation.name, err)
			}
		}
		if err := r.finish(); err != nil {
			return err
		}
		plan.Jobs = append(plan.Jobs, r.job)
	}
	plan.NameSteps(draft.Stem(file.Name))
	return nil
}

// reader makes one job. Its fields keep the attributes that finish has to combine.
type reader struct {
	plan                       *draft.Plan
	job                        *draft.Job
	executable, stdin, jobType draft.Mention
	executables                []string
	count, perNode, hosts      int
	cpuTime                    time.Duration
	// join says that the two logs are merged. keepAll says that the outputs include "/", which means every file.
	join, keepAll bool
	// isNorduGrid says that the file is xRSL, in which count asks for cores and not for copies of the program.
	isNorduGrid bool
}

// texts returns the values as words, and refuses a list among them.
func texts(values []value) ([]string, error) {
	words := make([]string, len(values))
	for i, v := range values {
		words[i] = v.text
		if v.list != nil {
			return nil, errors.New("a list in brackets is out of place here; put a text with brackets in quotes")
		}
	}
	return words, nil
}

func (r *reader) set(rel relation) error {
	key := draft.Key(rel.name)
	r.isNorduGrid = r.isNorduGrid || draft.OneOf(key, nordugridAttributes)
	if rel.usesHome && draft.OneOf(key, "executable arguments environment librarypath") {
		r.useHome(rel.at, rel.values)
	}
	if draft.OneOf(key, "inputfiles outputfiles environment filestagein filestageinshared filestageout") {
		for _, pair := range rel.values {
			words, err := texts(pair.list)
			if err != nil || len(words) == 0 {
				return errors.New(`give pairs in brackets, like ("name" "")`)
			}
			if err := r.setPair(rel.at, key, words[0], append(words, "")[1]); err != nil {
				return err
			}
		}
		return nil
	}
	words, err := texts(rel.values)
	switch {
	case key == "rslsubstitution":
	case draft.OneOf(key, unsupportedAttributes):
		return errors.New("this cannot be honoured; remove it, and use --begin or `forage retry`")
	case key == "arguments":
		r.job.Command = append(r.job.Command, words...)
		return err
	case key == "librarypath":
		r.job.Env = append(r.job.Env, "LD_LIBRARY_PATH="+strings.Join(words, ":"))
		return err
	case key == "executables":
		r.executables = append(r.executables, words...)
		return err
	case key == "notify":
		r.notify(rel.at, strings.Fields(strings.Join(words, " ")))
	default:
		return r.setValue(rel, key, strings.Join(words, " "))
	}
	return nil
}

// useHome notes the paths in the user's home folder among some values, since other sites do not have those.
func (r *reader) useHome(at draft.Place, values []value) {
	home := filepath.Clean(os.Getenv("HOME"))
	for _, v := range values {
		r.useHome(at, v.list)
		for _, part := range strings.FieldsFunc(v.text, func(c rune) bool { return c == ':' || c == '=' }) {
			if path := filepath.Clean(part); job.Within(path, home) {
				r.job.Uses = append(r.job.Uses, draft.Use{At: at, Path: path, Access: draft.Assigns})
			}
		}
	}
}

// setPair applies one pair of environment, or of a list of files. Globus gives a file's source first, and NorduGrid its name.
func (r *reader) setPair(at draft.Place, key, first, second string) error {
	j := r.job
	switch key {
	case "environment":
		j.Env = append(j.Env, first+"="+second)
		return nil
	case "inputfiles":
		return r.stageIn(at, cmp.Or(second, first), first)
	case "filestagein", "filestageinshared":
		return r.stageIn(at, first, second)
	}
	name, destination := first, second
	j.ReturnChanged = r.keepAll || j.ReturnChanged && key == "filestageout"
	switch {
	case strings.HasPrefix(name, "@"):
		return errors.New(`a list of outputs that the job writes cannot be honoured; write ("/" "") to keep all`)
	case destination != "" && !draft.IsOnServer(destination):
		return fmt.Errorf(`%s cannot be sent to %s; give a URL, or write ("%[1]s" "") and get it with forage fetch`, name, destination)
	case name == "/":
		j.ReturnChanged, r.keepAll, name = true, true, ""
	default:
		name = filepath.Clean(name)
		j.Outputs = append(j.Outputs, name)
	}
	if destination == "" {
		return nil
	}
	return r.plan.AddURLOutput(j, draft.Place{}, name, destination) // the caller adds the place
}

func (r *reader) stageIn(at draft.Place, source, name string) error {
	if name != "" && !filepath.IsLocal(name) {
		return fmt.Errorf("%s lies outside the job's directory; give a relative path", name)
	}
	if _, err := r.plan.StageIn(r.job, draft.Place{}, source, name); err != nil {
		return err
	}
	r.job.Sends[len(r.job.Sends)-1].At = at
	return nil
}

func (r *reader) setValue(rel relation, key, text string) (err error) {
	j := r.job
	counts := map[string]*int{"count": &r.count, "countpernode": &r.perNode, "hostcount": &r.hosts, "priority": &j.Priority}
	mentions := map[string]*draft.Mention{"executable": &r.executable, "stdin": &r.stdin, "jobtype": &r.jobType}
	switch {
	case key == "architecture" && (rel.operator == "=" || rel.operator == "!="):
		j.Require = draft.All(j.Require, "arch "+strings.Replace(rel.operator+"=", "!==", "!=", 1)+" "+strconv.Quote(draft.Arch(text)))
	case rel.operator == "!=":
		r.plan.Ignore(rel.at, rel.name+"!="+text)
	case counts[key] != nil:
		*counts[key], err = draft.Count(text, 1)
	case mentions[key] != nil:
		*mentions[key] = draft.Mention{At: rel.at, Text: text}
	case draft.OneOf(key, "walltime maxwalltime maxtime gridtime"):
		j.Time, err = period(text)
	case draft.OneOf(key, "cputime maxcputime"):
		r.cpuTime, err = period(text)
	case key == "memory":
		j.MemoryPerCore, err = draft.Size(text, draft.MiB)
	case key == "maxmemory" || key == "minmemory":
		var size int64
		size, err = draft.Size(text, draft.MiB)
		j.MemoryPerCore = max(j.MemoryPerCore, size)
	default:
		err = r.setOther(rel, key, text)
	}
	return err
}

func (r *reader) setOther(rel relation, key, text string) (err error) {
	j := r.job
	switch key {
	case "jobname":
		j.Name = text
	case "stdout":
		j.Stdout, err = r.log(rel.at, text)
	case "stderr":
		j.Stderr, err = r.log(rel.at, text)
	case "exclusiveexecution":
		j.WholeNode, err = draft.Truth(text)
	case "nodeaccess":
		err = errors.New("a task at another site has no network unless its admin allows that; remove this, and choose with --site")
	case "join":
		r.join, err = draft.Truth(text)
	case "disk":
		j.Disk, err = draft.Size(text, draft.MiB)
	case "runtimeenvironment":
		j.Need(draft.Software(text))
		if rel.operator != "=" {
			r.plan.Warn(rel.at, "versions are not compared, so the job needs exactly %s", text)
		}
	case "directory":
		if !filepath.IsAbs(text) {
			j.WorkDir = filepath.Clean(text)
		} else {
			j.Folder = filepath.Clean(text)
			j.HomeReasons = append(j.HomeReasons, draft.HomeReason{
				At: rel.at, Why: "it starts in " + text, Fix: "remove directory, and list its files in inputFiles",
			})
		}
	case "dryrun":
		if dry, _ := draft.Truth(text); dry {
			err = errors.New("remove it, and use --dry-run")
		}
	default:
		err = r.plan.IgnoreResource(rel.at, rel.name, rel.name, text)
	}
	return err
}

// log returns the name of a log's file. It is "" for a log that went to the submitter's terminal, since `forage logs` has that.
func (r *reader) log(at draft.Place, name string) (string, error) {
	if draft.IsOnServer(name) {
		return r.plan.LogToURL(r.job, draft.Place{}, name)
	}
	path, err := draft.Local(name)
	if strings.HasPrefix(path, "/dev/") {
		return "", nil
	} else if below, inside := draft.Below(r.plan.Folder, path); inside {
		path = below
	}
	return r.plan.LogName(at, "", path), err
}

// notify reads letters for the states on which to send mail, and then addresses.
func (r *reader) notify(at draft.Place, words []string) {
	states := "e"
	if len(words) > 0 && !strings.Contains(words[0], "@") {
		states, words = words[0], words[1:]
	}
	if !strings.ContainsAny(states, "efc") {
		r.plan.Warn(at, "no mail is sent, since Forage sends it only when a job ends")
		return
	}
	r.job.Notify = &job.Notify{Email: r.plan.Mail(at, strings.Join(words, ",")), OnFailure: !strings.ContainsAny(states, "ef")}
}

var (
	periodPart  = draft.Pattern(`(?i)^(\d+(?:\.\d+)?) *(w|d|h|m|s)(?:eeks?|ays?|ours?|rs?|inutes?|ins?|econds?|ecs?)?\b[ ,]*`)
	periodUnits = map[string]time.Duration{
		"w": 7 * 24 * time.Hour, "d": 24 * time.Hour, "h": time.Hour, "m": time.Minute, "s": time.Second,
	}
)

// period parses a number of minutes, or a text like "2 days, 12 hours".
func period(text string) (total time.Duration, err error) {
	if total, err = draft.Time(text, time.Minute); err == nil {
		return total, nil
	}
	for rest, parts := strings.TrimSpace(text), 0; rest != "" || parts == 0; parts++ {
		part := periodPart().FindStringSubmatch(rest)
		if part == nil || parts > len(periodUnits) {
			return 0, fmt.Errorf(`%q is not a time; write minutes, or a text like "2 days, 12 hours"`, text)
		}
		d, err := draft.Time(part[1], periodUnits[strings.ToLower(part[2])])
		if err != nil {
			return 0, err
		}
		total, rest = total+d, rest[len(part[0]):]
	}
	return total, nil
}

func (r *reader) finish() (err error) {
	j := r.job
	if r.executable.Text == "" {
		return j.At.Errorf(`there is no executable; add one like (executable="run.sh")`)
	}
	if r.perNode > 0 {
		r.hosts = cmp.Or(r.hosts, draft.Spread(r.count, r.perNode))
	}
	j.Nodes, j.Cores = r.hosts, draft.Spread(r.count, r.hosts)
	j.Time = cmp.Or(j.Time, r.cpuTime/time.Duration(max(r.count, 1)))
	if r.join {
		j.Stdout = cmp.Or(j.Stdout, j.Stderr)
		j.Stderr = j.Stdout
	}
	r.stdin.Text = strings.TrimPrefix(r.stdin.Text, "file://")
	if draft.IsOnServer(r.stdin.Text) {
		if j.Stdin, err = r.plan.StageIn(j, r.stdin.At, r.stdin.Text, ""); err != nil {
			return err
		}
	} else if r.stdin.Text != os.DevNull {
		j.Stdin = r.stdin.Text
	}
	if j.Stdin != "" && j.Folder == "" && !j.Brings(j.Stdin) {
		j.Stdin = r.plan.PlaceOf(".", r.stdin.Text)
		j.Sends = append(j.Sends, draft.Send{At: r.stdin.At, Source: r.stdin.Text, Path: j.Stdin})
	}
	for i, send := range j.Sends {
		j.Sends[i].Program = slices.Contains(r.executables, send.Path)
	}
	if err := r.addExecutable(); err != nil {
		return err
	}
	return r.addLauncher()
}

func (r *reader) addExecutable() error {
	j, name := r.job, r.executable.Text
	isInHome := slices.ContainsFunc(j.Uses, func(use draft.Use) bool { return use.Path == filepath.Clean(name) })
	switch {
	case draft.IsURL(name):
		program, err := r.plan.StageProgram(j, r.executable.At, name)
		j.Command = append([]string{program}, j.Command...)
		return err
	case j.Folder != "" || isInHome:
		j.Command = append([]string{draft.Join(j.Folder, name)}, j.Command...)
	default:
		r.plan.AddExecutable(j, r.executable.At, name)
	}
	return nil
}

// addLauncher starts the program as its jobType says. Without one, Globus starts it count times, and NorduGrid once.
func (r *reader) addLauncher() error {
	j, kind := r.job, strings.ToLower(r.jobType.Text)
	if kind == "" && r.count > 1 && !r.isNorduGrid {
		kind = "multiple"
		r.plan.Note("the executable starts %d times, as under Globus; add (jobType=single) to start it once", r.count)
	}
	switch {
	case kind == "mpi":
		j.Command = append([]string{"mpirun"}, j.Command...)
	case (kind == "multiple" || kind == "condor") && r.count > 1:
		j.NTasks, j.Command = r.count, append([]string{"srun"}, j.Command...)
	case kind != "" && !draft.OneOf(kind, "single multiple condor"):
		return r.jobType.At.Errorf("the jobType %q is none of single, multiple, mpi and condor", kind)
	}
	return nil
}
