package condor

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// This file turns nodes into steps. A node's jobs become steps at once where its files are sure to be the same when it is due.
// Any other node is late (late.go).

// ancestry is what a node's ancestors may do to the DAG's folder.
type ancestry struct {
	// hasAny says that there is an ancestor that runs something.
	hasAny bool
	// late names an ancestor that is late, whose files cannot be known.
	late string
	// writesAnything says that an ancestor returns all that it writes.
	writesAnything bool
}

func (a ancestry) and(other ancestry) ancestry {
	return ancestry{a.hasAny || other.hasAny, cmp.Or(a.late, other.late), a.writesAnything || other.writesAnything}
}

// makeSteps makes the steps of some nodes, each after those of its parents. above is what comes before all of them.
func (d *dag) makeSteps(nodes []*node, above ancestry) (steps []*draft.Job, err error) {
	for _, n := range nodes {
		if err := d.visit(n, above); err != nil {
			return nil, err
		}
		steps = append(steps, n.steps...)
	}
	for _, n := range nodes {
		for _, p := range n.parents {
			for _, parent := range p.steps {
				for _, step := range n.steps {
					step.Links = append(step.Links, draft.Link{At: p.at, Step: parent.Name})
				}
			}
		}
	}
	return steps, nil
}

// visit leaves a cycle for draft.Order to report.
func (d *dag) visit(n *node, above ancestry) (err error) {
	if n.isVisited {
		return nil
	}
	n.isVisited = true
	var names []string
	for _, p := range n.parents {
		if err := d.visit(p.node, above); err != nil {
			return err
		}
		above = above.and(p.passedOn)
		if len(names) <= maxParentNames {
			names = append(names, p.Name)
		}
	}
	if len(names) <= maxParentNames {
		n.Parents = strings.Join(names, ",")
	}
	n.Top, n.DAGID, n.AlwaysRunPost = d.plan.Folder, d.id, d.alwaysRunPost
	if n.steps, err = d.stepsOf(n, above); err != nil {
		return err
	}
	n.passedOn = above
	for _, step := range n.steps {
		n.passedOn = n.passedOn.and(ancestry{hasAny: step.Folder != "" || len(step.Targets) > 0, writesAnything: step.ReturnChanged})
		if len(step.Targets) > 0 {
			d.uploaders = append(d.uploaders, step)
		}
		if step.Pauses {
			n.passedOn.late = cmp.Or(n.passedOn.late, n.Name)
		}
		for _, output := range append([]string{step.Stdout}, step.Outputs...) {
			d.declared[filepath.Join(step.Folder, output)] = true
		}
		// The whole graph sends one message.
		d.plan.Workflow.Notify, step.Notify = cmp.Or(d.plan.Workflow.Notify, step.Notify), nil
	}
	return nil
}

// maxParentNames bounds $(DAG_PARENT_NAMES), which is empty for a node with more parents, as it is under DAGMan.
const maxParentNames = 200

func (d *dag) stepsOf(n *node, above ancestry) ([]*draft.Job, error) {
	if n.isDone || d.done[n.Step] || n.IsNoop && len(n.all()) == 0 {
		step := draft.NewJob(n.At)
		step.Name, step.Command = n.Step, []string{"true"}
		return []*draft.Job{step}, nil
	}
	if n.Description == nil && !n.IsGraph {
		n.Description = d.descriptions[n.Source]
	}
	n.whyLate = d.whyLate(n, above)
	if n.whyLate == "" {
		steps, err := d.earlySteps(n, above)
		if !errors.Is(err, errPerTry) {
			return steps, err
		}
		n.whyLate = "has settings or inputs that depend on when it runs"
	}
	expected, err := d.expectedJobs(n, above)
	if err != nil {
		return nil, err
	}
	if !d.hasLateNodes {
		d.hasLateNodes = true
		d.plan.Note("the node %s %s, so it and the nodes after it are read only when they are due; "+
			"a site that does that can read and change the submit folder", n.Name, n.whyLate)
	}
	return []*draft.Job{d.lateStep(n, expected)}, nil
}

// whyLate returns the reason why a node is late, as far as that shows without reading its file, or "".
func (d *dag) whyLate(n *node, above ancestry) string {
	path := d.plan.Abs(draft.Join(n.Folder, n.Source))
	switch {
	case len(n.all()) > 0:
		return "has a script"
	case above.late != "":
		return "comes after " + above.late
	case n.Description != nil:
		return ""
	case above.hasAny && (!exists(path) || d.declared[path] || n.IsGraph && above.writesAnything):
		return "may get " + n.Source + " from an earlier node"
	case n.IsGraph && n.MaxRetries > 0:
		return "is a sub-DAG with retries"
	}
	return ""
}

// earlySteps makes the steps of a node that need not be late. It fails with errPerTry if its file shows that it must be.
func (d *dag) earlySteps(n *node, above ancestry) ([]*draft.Job, error) {
	if n.IsGraph {
		return d.subgraph(n, above)
	}
	steps, err := d.readJobs(&n.LateNode, nil)
	if err != nil && !errors.Is(err, errPerTry) {
		return nil, err
	}
	for _, step := range steps {
		if above.hasAny && slices.ContainsFunc(d.uploaders, step.Reads) {
			return nil, errPerTry // it could not be downloaded yet
		}
	}
	fillsRetry := slices.ContainsFunc(steps, func(step *draft.Job) bool { return step.FillsRetry })
	if err != nil || fillsRetry && (len(steps) > 1 || steps[0].Array.Count() > 1 || steps[0].Retries > 0) {
		return nil, errPerTry // the node's tries are not those of one task
	}
	for _, step := range steps {
		if n.MaxRetries > 0 && step.Retries > 0 && step.FinalExitCode != n.unlessExit {
			return nil, errPerTry
		} else if n.MaxRetries > 0 { // each try of the node has all the retries of its job
			step.Retries, step.FinalExitCode = min((n.MaxRetries+1)*(step.Retries+1)-1, maxRetries), n.unlessExit
		}
	}
	return steps, nil
}

// maxRetries is the most that a job may have.
const maxRetries = 100

// subgraph returns the steps of a sub-DAG, whose names begin with that of its node.
func (d *dag) subgraph(n *node, above ancestry) ([]*draft.Job, error) {
	file, err := d.open(n.At, draft.Join(n.Folder, n.Source))
	if err != nil {
		return nil, err
	}
	nodes, err := d.graph(file, &scope{stepPrefix: n.Step + "+", folder: n.Folder})
	if err != nil {
		return nil, err
	}
	addPriority(nodes, n.Priority)
	return d.makeSteps(nodes, above)
}

// addPriority adds the priority of a sub-DAG to those of its nodes.
func addPriority(nodes []*node, priority *int) {
	for _, n := range nodes {
		if priority != nil {
			n.Priority = new(*cmp.Or(n.Priority, new(0)) + *priority)
		}
	}
}

// expectedJobs checks a late node as far as that is possible now, and returns the jobs that its file describes at present. A
// fault is only a warning if something may yet mend it.
func (d *dag) expectedJobs(n *node, above ancestry) (jobs []*draft.Job, err error) {
	for _, s := range n.all() {
		_, notOnPath := exec.LookPath(s.Words[0])
		switch {
		case exists(draft.Join(n.Folder, s.Words[0])) || notOnPath == nil:
		case s == n.Pre && !above.hasAny:
			return nil, s.At.Errorf("there is no script %s; check its path, which starts from the node's folder", s.Words[0])
		default:
			d.plan.Warn(s.At, "there is no script %s yet; the node fails unless something writes it first", s.Words[0])
		}
	}
	path, mayChange := draft.Join(n.Folder, n.Source), above.hasAny || n.Pre != nil
	switch {
	case n.IsNoop:
	case n.Description == nil && mayChange && !exists(path):
		d.plan.Note("there is no %s yet; the node %s fails unless something writes it first", path, n.Name)
	case n.IsGraph && d.checking[path]: // a DAG may run itself, until a script ends that
	case n.IsGraph:
		d.checking[path] = true
		jobs, err = d.subgraph(n, above.and(ancestry{hasAny: n.Pre != nil}))
		delete(d.checking, path)
	default:
		jobs, err = d.readJobs(&n.LateNode, &Try{})
	}
	if err != nil && mayChange && d.files <= maxFiles {
		d.plan.Warn(draft.Place{}, "%v; the node %s fails unless something changes that first", err, n.Name)
		return nil, nil
	}
	for _, j := range jobs {
		for _, send := range j.Sends {
			if source := j.Fill(send.Source, j.Array.Index(0)); !mayChange && !n.IsGraph && isMissing(source) {
				return nil, send.At.Errorf("cannot use the input %s: there is no such file (node %s)", source, n.Name)
			}
		}
	}
	return jobs, err
}

func isMissing(source string) bool { return !draft.IsURL(source) && !exists(source) }

// readJobs runs a node's submit description. Without a try, its jobs are to serve for all of the node's tries. Many nodes share a
// submit file, so each file is parsed only once.
func (d *dag) readJobs(n *LateNode, try *Try) (steps []*draft.Job, err error) {
	path := draft.Join(n.Folder, n.Source)
	if n.Description == nil && d.parsed[path] == nil {
		file, err := draft.Open(path)
		if err != nil {
			return nil, n.At.Wrap(err)
		}
		if d.parsed[path], err = parseFile(file); err != nil {
			return nil, err
		}
	}
	description := n.Description
	if description == nil {
		description = d.parsed[path]
	}
	s := newSubmit(d.plan, n.Folder)
	s.vars, s.variables = n.Vars, d.variables
	s.setLive("job node_name dag_node_name", n.Name)
	s.setLive("dag_parent_names", n.Parents)
	s.setLive("dagmanjobid", strconv.Itoa(n.DAGID))
	s.setLive("retry dag_status failed_count", perTry)
	s.defaults = map[string]string{"max_retries": strconv.Itoa(n.MaxRetries)}
	if try != nil {
		s.firstCluster = try.Cluster
		s.setLive("retry", strconv.Itoa(try.Retry))
		s.setLive("dag_status", strconv.Itoa(try.Status()))
		s.setLive("failed_count", strconv.Itoa(try.FailedNodes))
	} else if n.MaxRetries == 0 {
		s.setLive("retry", "0")
	}
	if steps, err = s.readJobs(n.At, description); err != nil && try == nil && s.fillsRetry {
		return nil, errPerTry // a function was given the placeholder in place of a number
	} else if err != nil {
		return nil, fmt.Errorf("%w (node %s)", err, n.Name)
	}
	for i, step := range steps {
		step.Name, step.At, step.Repeats = n.Step, n.At, job.Repeats{FillsRetry: s.fillsRetry, FinalExitCode: step.FinalExitCode}
		if len(steps) > 1 {
			step.Name += "-" + strconv.Itoa(i+1)
		}
		step.Priority = *cmp.Or(n.Priority, &step.Priority)
	}
	return steps, nil
}
