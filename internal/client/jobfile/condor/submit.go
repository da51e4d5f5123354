// Package condor reads HTCondor's submit files, and DAGMan's graphs of them.
//
// A submit file is a small program. parse.go divides it into statements, and submit.go runs them in order. An
// assignment defines a macro, which may also be a command like "executable". Each queue line (queue.go) makes jobs
// from the commands as they are at that point: job.go, files.go, urls.go, environment.go and policy.go translate the commands,
// and macros.go expands their values. Jobs that differ only in their texts are merged into arrays.
//
// [ReadDAG] reads a graph's nodes (dag.go, nodes.go, scripts.go). steps.go runs the submit file of each in that way, and
// makes the jobs steps of a workflow. handover.go then works out which steps' outputs each step needs. A node with
// scripts, or whose files are yet to be written, is read only when it is due (late.go).
package condor

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"forage/internal/client/jobfile/classad"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

const maxIncludes = 100

// Read adds the jobs of a submit file to the plan.
func Read(plan *draft.Plan, file *draft.File) error {
	statements, err := parseFile(file)
	if err != nil {
		return err
	}
	s := newSubmit(plan, ".")
	if plan.Jobs, err = s.readJobs(file.At(0), statements); err != nil {
		return err
	}
	plan.NameSteps(draft.Stem(file.Name))
	plan.Jobs[0].Name = cmp.Or(plan.Jobs[0].Name, draft.Stem(file.Name))
	return nil
}

// submit is the state of running the statements of one submit file.
type submit struct {
	macros
	// folder is where condor_submit would run. Relative paths start there.
	folder string
	// commands maps a command's key to the spelling with which it was last set, since request_cpus and RequestCpus
	// are one command but two macros.
	commands map[string]string
	// vars are the variables that a DAG gives this node. They override the file's own assignments.
	vars []statement
	jobs []*draft.Job
	// queued counts the jobs of the present cluster. In HTCondor, a cluster is the jobs that are queued with one
	// executable.
	queued  int
	cluster int
	// firstCluster, if set, is the number of the first.
	firstCluster int
	executable   string
	includes     int
	// policies and imported remember what policy.go and getenv have made of each text.
	policies map[string]reruns
	imported map[string][]string
}

func newSubmit(plan *draft.Plan, folder string) *submit {
	return &submit{
		macros: macros{
			plan: plan, defined: map[string]statement{}, live: map[string]string{}, used: map[string]bool{},
			variables: map[string]string{},
		},
		folder: folder, commands: map[string]string{}, policies: map[string]reruns{}, imported: map[string][]string{},
	}
}

// readJobs runs the statements and returns the jobs that they queue. It warns of each assignment that nothing used.
func (s *submit) readJobs(at draft.Place, statements []statement) ([]*draft.Job, error) {
	for _, v := range s.vars {
		s.assign(v)
	}
	if err := s.run(statements); err != nil {
		return nil, err
	}
	if len(s.jobs) == 0 {
		return nil, at.Errorf("it queues no job; end it with a line that says queue, with no count or one above 0")
	}
	for _, key := range slices.Sorted(maps.Keys(s.commands)) {
		name := s.commands[key]
		fromDAG := slices.ContainsFunc(s.vars, func(v statement) bool { return strings.EqualFold(v.name, name) })
		if !s.used[name] && !fromDAG {
			if err := s.judgeUnused(key, s.defined[name]); err != nil {
				return nil, err
			}
		}
	}
	return s.jobs, nil
}

// poolOnlyCommands are the commands that have a meaning only in an HTCondor pool.
const poolOnlyCommands = "accountinggroupuser concurrencylimits niceuser jobleaseduration x509userproxy " +
	"usex509userproxy useoauthservices gridresource streamoutput streamerror leaveinqueue copytospool " +
	"coresize imagesize maxidle wantgracefulremoval jobmaxvacatetime killsig logxml jobadinformationattrs"

// judgeUnused warns of an assignment that nothing has used. A request for a resource is an error.
func (s *submit) judgeUnused(key string, st statement) error {
	switch {
	case strings.HasPrefix(strings.ToLower(st.name), "request_") && st.value != "0" && st.value != "":
		return st.at.Errorf("%s asks for a resource that no site has; check its spelling, or remove it and use --require", st.name)
	case strings.HasPrefix(key, "my.") && strings.HasSuffix(key, "gpu") && s.jobs[0].GPUs == 0: // as in +WantGPU
		return st.at.Wrap(s.plan.IgnoreResource(st.at, st.name, key, st.value))
	case strings.HasSuffix(key, "accesskeyidfile") || strings.HasSuffix(key, "secretaccesskeyfile") || key == "awsregion":
		s.plan.Warn(st.at, "%s is ignored: S3's keys and region come from your AWS_ variables, or from ~/.aws", st.name)
	case key == "log":
		s.plan.Warn(st.at, "no event log is written; `forage show` has the job's history")
	case strings.HasPrefix(key, "periodic") || strings.HasPrefix(key, "onexit"):
		s.plan.Warn(st.at, "%s is ignored; a job has a time limit here, and max_retries runs one again if it fails", st.name)
	case strings.HasPrefix(key, "my.") || strings.HasPrefix(key, "request") || draft.OneOf(key, poolOnlyCommands):
		s.plan.Ignore(st.at, st.name)
	default:
		s.plan.Warn(st.at, "%s is ignored: it is no command that is known here, and no line uses it as a macro", st.name)
	}
	return nil
}

func (s *submit) assign(st statement) {
	s.define(st)
	name := strings.Replace(strings.ToLower(st.name), "+", "my.", 1)
	if old := s.commands[draft.Key(name)]; old != "" {
		s.used[old] = s.used[old] || old != name
	}
	s.commands[draft.Key(name)] = name
}

// branch is an if that has not met its endif.
type branch struct {
	at draft.Place
	// active says that the present part of the if is running. taken says that no later part may run.
	active, taken bool
}

func (s *submit) run(statements []statement) (err error) {
	var open []branch
	for _, st := range statements {
		switch {
		case draft.OneOf(st.keyword, "if elif else endif"):
			open, err = s.branch(open, st)
		case len(open) > 0 && !open[len(open)-1].active: // the statement is in a branch that was not taken
		case st.keyword == "":
			s.assign(st)
		case st.keyword == "queue":
			err = s.queue(st)
		case st.keyword == "include":
			err = s.include(st)
		case st.keyword == "warning":
			s.plan.Warn(st.at, "%s", st.value)
		default:
			err = st.at.Errorf("%s", st.value)
		}
		if err != nil {
			return err
		}
	}
	if len(open) > 0 {
		return open[0].at.Errorf("this if has no endif; add one")
	}
	return nil
}

// branch applies an if, elif, else or endif to the stack of open ifs.
func (s *submit) branch(open []branch, st statement) ([]branch, error) {
	if st.keyword == "if" {
		open = append(open, branch{at: st.at, taken: len(open) > 0 && !open[len(open)-1].active})
	}
	if len(open) == 0 {
		return nil, st.at.Errorf("this %s has no if before it", st.keyword)
	}
	if st.keyword == "endif" {
		return open[:len(open)-1], nil
	}
	b := &open[len(open)-1]
	var err error
	b.active = !b.taken
	if b.active && st.keyword != "else" {
		b.active, err = s.evaluate(st)
	}
	b.taken = b.taken || b.active
	return open, err
}

// evaluate returns the value of the condition of an if or elif.
func (s *submit) evaluate(st statement) (bool, error) {
	text, negated := strings.CutPrefix(st.value, "!")
	if words := strings.Fields(strings.ToLower(text)); len(words) == 2 && words[0] == "defined" {
		value, _, err := s.lookup(st.at, words[1])
		return (value != "") != negated, st.at.Wrap(err)
	}
	text, err := s.expand(st.at, text)
	if truth, bad := draft.Truth(cmp.Or(text, "no")); err != nil || bad == nil {
		return truth != negated, err
	}
	if e, err := classad.Parse(st.at, text); err == nil {
		if n, defined := e.Value(nil); defined {
			return (n != 0) != negated, nil
		}
	}
	return false, st.at.Errorf("the condition %q is not understood; write `defined NAME`, or compare numbers", text)
}

func (s *submit) include(st statement) error {
	how, name, found := strings.Cut(st.value, ":")
	if !found {
		how, name = "", how
	}
	name, err := s.expand(st.at, name)
	s.includes++
	switch {
	case err != nil:
		return err
	case strings.Contains(strings.ToLower(how), "command") || strings.HasSuffix(name, "|"):
		return runsProgram(st.at)
	case s.includes > maxIncludes:
		return st.at.Errorf("the files include each other without end; break the loop")
	}
	file, err := draft.Open(draft.Join(s.folder, name))
	if err != nil && strings.Contains(strings.ToLower(how), "ifexist") {
		s.plan.Warn(st.at, "%v", err)
		return nil
	} else if err != nil {
		return st.at.Wrap(err)
	}
	statements, err := parseFile(file)
	if err != nil {
		return err
	}
	return s.run(statements)
}

func runsProgram(at draft.Place) error {
	return at.Errorf("this would run a program, which reading a job file never does; " +
		"run it yourself, and name the file with its output")
}

// queue makes the jobs of a queue line. It first tries to describe them all at once, which works for any number of
// jobs. Otherwise it describes each job, and merges them afterwards.
func (s *submit) queue(st statement) error {
	count, items, err := s.items(st)
	if err != nil || count == 0 {
		return err
	}
	for _, v := range s.vars {
		if v.keyword != "prepend" {
			s.assign(v)
		}
	}
	if executable := s.defined[s.commands["executable"]].value; executable != s.executable || s.cluster == 0 {
		s.executable, s.queued, s.cluster, s.firstCluster = executable, 0, cmp.Or(s.firstCluster, NewCluster()), 0
	}
	first, total := s.queued, count*len(items.Rows)
	s.queued += total
	s.setLive("cluster clusterid", strconv.Itoa(s.cluster))
	s.setLive("submit_file", filepath.Clean(st.at.File))
	if len(items.Columns) == 0 && count > 1 {
		j, err := s.array(st.at, first, count)
		if err == nil || count > draft.MaxRows {
			s.jobs = append(s.jobs, j)
			return err
		}
	}
	if total > draft.MaxRows {
		return st.at.Errorf("it queues %d jobs and the limit for a list is %d; split it", total, draft.MaxRows)
	}
	defer s.defineAsCommands(st.at, items.Columns)()
	jobs, values := make([]*draft.Job, total), job.Table{Columns: items.Columns, Rows: make([][]string, total)}
	for i := range jobs {
		values.Rows[i] = items.Rows[i/count]
		s.setLive("process procid", strconv.Itoa(first+i))
		s.setLive("step", strconv.Itoa(i%count))
		s.setLive("row itemindex", strconv.Itoa(i/count))
		for column, name := range items.Columns {
			if s.live[strings.ToLower(name)], err = s.item(st.at, values.Rows[i][column]); err != nil {
				return err
			}
		}
		if jobs[i], err = s.describe(st.at); err != nil {
			return err
		}
	}
	s.jobs = append(s.jobs, draft.Fold(jobs, first, values)...)
	return nil
}

// NewCluster returns a number for a cluster of jobs.
func NewCluster() int { return 1 + rand.IntN(1<<30) }

// setLive gives the same value to each of the live variables in names.
func (s *submit) setLive(names, value string) {
	for name := range strings.FieldsSeq(names) {
		s.live[name] = value
	}
}

// array describes all the jobs of `queue N` at once, with {task} for $(Process). That fails with errPerJob if they
// differ in some other way.
func (s *submit) array(at draft.Place, first, count int) (*draft.Job, error) {
	s.setLive("process procid step", job.TaskPlaceholder)
	s.setLive("row itemindex", "0")
	if first > 0 {
		s.setLive("step", perJob)
	}
	j, err := s.describe(at)
	if err != nil {
		return nil, err
	}
	j.Array, j.Folded = draft.Span(first, count), true
	if j.Varies(j.Name + j.Container.Text + j.Require + j.Folder) {
		return nil, at.Wrap(errPerJob)
	}
	if slices.ContainsFunc(j.Env, j.Varies) && count <= draft.MaxRows {
		j.AddColumn("process", strconv.Itoa) // placeholders in the environment are filled only if there is a table
	}
	return j, nil
}
