package condor

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/script"
	"forage/job"
)

// DAGMan reads a node's files only when the node is due, and until then scripts and earlier nodes may change them. Where
// that matters, the node is late. Its step is then a task that has the DAG's folder as a mount, and runs package dagnode:
// that runs the scripts, reads the node's file, and submits what it describes.

// NodeCommand is the hidden command of forage that runs a late node. Its one argument is a LateNode, as JSON.
const NodeCommand = "dag-node"

// maxNodeBytes is a little under what Linux allows for one argument.
const maxNodeBytes = 120 << 10

// LateNode is all that a DAG file says of one node.
type LateNode struct {
	At draft.Place `json:"at"`
	// Step is the name of its step, and Name what $(JOB) stands for.
	Step string `json:"step"`
	Name string `json:"name"`
	// Top is the absolute path of the submit folder. Folder is the node's own, and may be relative to that.
	Top    string `json:"top"`
	Folder string `json:"folder"`
	// Source is the path of its submit file, or of a DAG if IsGraph, unless the DAG file holds its Description.
	Source      string      `json:"source"`
	IsGraph     bool        `json:"is_graph,omitempty"`
	IsNoop      bool        `json:"is_noop,omitempty"`
	Description []statement `json:"description,omitempty"`
	Vars        []statement `json:"vars,omitempty"`
	Parents     string      `json:"parents,omitempty"`
	MaxRetries  int         `json:"max_retries,omitempty"`
	Priority    *int        `json:"priority,omitempty"`
	Scripts
	// AlwaysRunPost runs the POST script even after the PRE script has failed.
	AlwaysRunPost bool `json:"always_run_post,omitempty"`
	DAGID         int  `json:"dag_id"`
	// Flags has what the flags of `forage submit` have set.
	Flags draft.Overrides `json:"flags,omitzero"`
}

// Try is what differs between the runs of a node.
type Try struct {
	Retry, Cluster int
	// FailedNodes counts those of the whole DAG.
	FailedNodes int
	// Done has the names of a sub-DAG's steps that have succeeded in an earlier try.
	Done map[string]bool
}

// Status is DAGMan's number for the state of the DAG.
func (t Try) Status() int {
	const nodesHaveFailed = 2
	return min(t.FailedNodes, 1) * nodesHaveFailed
}

// Read adds the node's jobs to the plan, from its files as they are now. The current folder must be Top.
func (late *LateNode) Read(plan *draft.Plan, try Try) error {
	plan.Folder = late.Top
	d := newDAG(plan)
	if late.IsGraph {
		file, err := draft.Open(draft.Join(late.Folder, late.Source))
		if err != nil {
			return late.At.Wrap(err)
		}
		d.done = try.Done
		if err := d.read(file, late.Folder, late.Priority); err != nil {
			return err
		}
		plan.Workflow.Name = late.Step
	} else {
		steps, err := d.readJobs(late, &try)
		if err != nil {
			return err
		}
		plan.Jobs = steps
		if len(steps) > 1 {
			plan.Workflow = &job.Spec{Name: late.Step}
		}
	}
	plan.ShortenTimes()
	for _, j := range plan.Jobs {
		j.Notify = nil // the whole graph sends one message
		late.Flags.Apply(j)
	}
	return nil
}

// lateStep makes the step of a late node. expected are the jobs that its file describes at present, if it has one yet.
func (d *dag) lateStep(n *node, expected []*draft.Job) *draft.Job {
	j := draft.NewJob(n.At)
	j.Name, j.Retries, j.Repeats = n.Step, n.MaxRetries, job.Repeats{Pauses: true, FinalExitCode: n.unlessExit}
	j.Folder, j.SentFolder, j.FolderUse = d.plan.Folder, d.plan.Folder, draft.Live
	const starter = ".forage/" + NodeCommand
	j.Sends = []draft.Send{{Path: starter, Text: "#!/bin/sh\nexec forage " + NodeCommand + " \"$@\"\n"}}
	j.Command = []string{"./" + starter}
	if n.Priority != nil {
		j.Priority = *n.Priority
	}
	j.Uses = append(j.Uses, draft.Use{At: n.At, Path: d.plan.Abs(n.Folder), Access: draft.Enters})
	d.bring(j, n.At, draft.Join(n.Folder, n.Source))
	for _, s := range n.all() {
		d.addNeedsOfScript(j, n, s)
	}
	for _, other := range expected {
		d.addNeedsOfJob(j, other)
	}
	j.Finalize = func() (err error) {
		late := n.LateNode
		late.MaxRetries = j.Retries
		if late.Flags, err = draft.TakeOverrides(j); err != nil {
			return j.At.Errorf("%w, since the node %s %s", err, n.Name, n.whyLate)
		}
		keepNearServers(j, &draft.Job{Container: draft.Mention{Text: late.Flags.Image}})
		if exists(late.Flags.Image) {
			j.Uses = append(j.Uses, draft.Use{Path: d.plan.Abs(late.Flags.Image)})
		}
		if n.Priority != nil && late.Flags.Spec.Priority == *n.Priority { // it is not from a flag
			late.Flags.Spec.Priority = 0
		}
		for _, other := range expected { // a task at another site can pass on only its own account and priority
			j.Route, j.Priority = cmp.Or(j.Route, other.Route), max(j.Priority, other.Priority)
		}
		j.Script, j.Env = starter, slices.Concat(d.variablesToPassOn(), j.Env)
		text, err := late.encode()
		j.Command = append(j.Command, text)
		return j.At.Wrap(err)
	}
	return j
}

// variablesToPassOn lists those that the DAG sets, and those of the submitter's that its files were seen to read.
func (d *dag) variablesToPassOn() (env []string) {
	for _, name := range slices.Sorted(maps.Keys(d.variables)) {
		env = append(env, name+"="+d.variables[name])
	}
	return env
}

// bring lets a late step read a file from outside the submit folder, which its job is to be sent anyway.
func (d *dag) bring(j *draft.Job, at draft.Place, path string) {
	path = d.plan.Abs(path)
	if actual, err := filepath.EvalSymlinks(path); err == nil && d.isOutside(actual) && !draft.IsSystem(actual) {
		if !slices.ContainsFunc(j.Mounts, func(m job.Mount) bool { return m.Path == path }) {
			j.Mounts = append(j.Mounts, job.Mount{Path: path})
		}
	} else if err != nil && !job.Within(path, d.plan.Folder) {
		j.Uses = append(j.Uses, draft.Use{At: at, Path: path})
	}
}

func (d *dag) isOutside(actual string) bool {
	top, err := filepath.EvalSymlinks(d.plan.Folder)
	return err != nil || !job.Within(actual, top)
}

// addNeedsOfJob gives a late step what it needs in order to submit a job.
func (d *dag) addNeedsOfJob(j, other *draft.Job) {
	for _, send := range other.Sends {
		if send.Source == "" || draft.IsURL(send.Source) {
			continue
		}
		source := send.Source
		for other.Varies(source) { // one mount serves all the tasks
			source = filepath.Dir(source)
		}
		d.bring(j, send.At, source)
	}
	if image := other.Container; image.Text != "" && exists(image.Text) {
		d.bring(j, image.At, image.Text)
	}
	for _, m := range other.Mounts {
		d.bring(j, other.At, m.Path)
	}
	keepNearServers(j, other)
	j.Uses, j.HomeReasons = append(j.Uses, other.Uses...), append(j.HomeReasons, other.HomeReasons...)
	if other.Folder != "" && other.Folder != d.plan.Folder {
		j.HomeReasons = append(j.HomeReasons, draft.HomeReason{
			At: other.At, Why: "the results of " + other.Name + " go to " + other.Folder, Fix: "submit from a folder above that",
		})
	}
}

// addNeedsOfScript gives a late step the paths and environments that one of its scripts uses.
func (d *dag) addNeedsOfScript(j *draft.Job, n *node, s *Script) {
	path := draft.Join(n.Folder, s.Words[0])
	d.bring(j, s.At, path)
	for _, word := range s.Words[1:] {
		if named := word[strings.IndexByte(word, '=')+1:]; filepath.IsAbs(named) && !draft.IsSystem(named) {
			j.Uses = append(j.Uses, draft.Use{At: s.At, Path: filepath.Clean(named), Access: draft.Enters})
		}
	}
	if s.DebugFile != "" {
		j.Uses = append(j.Uses, draft.Use{At: s.At, Path: d.plan.Abs(draft.Join(n.Folder, s.DebugFile)), Access: draft.Writes})
	}
	if _, known := d.inspected[path]; !known {
		d.inspected[path] = inspect(path, d.plan.Abs(n.Folder))
	}
	if found := d.inspected[path]; found != nil {
		j.Uses, j.HomeReasons = append(j.Uses, found.Uses...), append(j.HomeReasons, found.HomeReasons...)
		if len(j.Environments.Mounts) == 0 && len(found.Environments.Mounts) > 0 {
			j.Environments = found.Environments
			for _, entry := range found.Env {
				name, value, _ := strings.Cut(entry, "=")
				d.variables[name] = value
			}
		}
	}
}

// inspect reads a script as `forage submit` would in a folder. It returns nil for any other kind of program.
func inspect(path, folder string) *draft.Job {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || draft.IsSystem(path) {
		return nil
	}
	file, err := draft.Open(path)
	if err != nil {
		return nil
	}
	scratch, err := draft.NewPlan()
	if err != nil {
		return nil
	}
	file.Name, scratch.Folder, scratch.Format = scratch.Abs(path), folder, script.Plain
	if script.Read(scratch, file) != nil || scratch.Jobs[0].Finalize() != nil {
		return nil
	}
	return scratch.Jobs[0]
}

func (late *LateNode) encode() (string, error) {
	encoded, err := json.Marshal(late)
	switch {
	case err != nil:
		return "", err
	case strings.Contains(string(encoded), `\ufffd`) || !utf8.Valid(encoded): // Marshal writes that for a bad byte
		return "", errors.New("the node's lines are not UTF-8 text; save the file in UTF-8")
	case len(encoded) > maxNodeBytes:
		return "", errors.New("the node's lines take more than 120K; put its description and variables in a submit file")
	}
	return strings.ReplaceAll(string(encoded), job.TaskPlaceholder, `\u007b`+job.TaskPlaceholder[1:]), nil
}

// writtenStatement is a statement in a LateNode's JSON.
type writtenStatement struct {
	At      draft.Place `json:"at"`
	Keyword string      `json:"keyword,omitempty"`
	Name    string      `json:"name,omitempty"`
	Value   string      `json:"value,omitempty"`
}

func (s statement) MarshalJSON() ([]byte, error) {
	return json.Marshal(writtenStatement{s.at, s.keyword, s.name, s.value})
}

func (s *statement) UnmarshalJSON(text []byte) error {
	var w writtenStatement
	err := json.Unmarshal(text, &w)
	*s = statement{at: w.At, keyword: w.Keyword, name: w.Name, value: w.Value}
	return err
}
