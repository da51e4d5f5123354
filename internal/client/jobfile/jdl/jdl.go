// Package jdl reads the Job Description Language of gLite, CREAM and DIRAC.
//
// A JDL file is a ClassAd record, which package classad parses. jdl.go translates the attributes of one job, with
// sandboxes.go, resources.go and environment.go.
// parametric.go makes an array of a job that has Parameters, and nodes.go makes a workflow of a collection or a DAG.
package jdl

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/shell"

	"forage/internal/client/jobfile/classad"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

const (
	// structural are the attributes that decide what kind of job this is. They are read separately, and set does not
	// see them.
	structural = "type executable arguments nodename parameters parameterstart parameterstep parameterfactor"
	// meaningful are the attributes that DIRAC lets a parameter of the same name fill.
	meaningful = "inputdata inputsandbox outputsandbox outputdata jobname stdoutput stderror stdinput " +
		"cputime tags numberofprocessors"
	// unsupportedAttributes would change the result, and Forage cannot follow them.
	unsupportedAttributes = "inputdata outputdata datarequirements prologue epilogue"
)

// Read adds a job, a parametric job, a collection or a DAG to the plan.
func Read(plan *draft.Plan, file *draft.File) error {
	root, err := classad.ParseFile(file)
	if err != nil {
		return err
	}
	if root.Get("nodes") != nil {
		return readNodes(plan, file, root)
	}
	plan.Jobs, err = readJobs(plan, root, nil)
	for _, j := range plan.Jobs {
		j.Name = cmp.Or(j.Name, draft.Stem(file.Name))
	}
	plan.NameSteps(draft.Stem(file.Name))
	return err
}

// reader makes one job from a description.
type reader struct {
	plan *draft.Plan
	job  *draft.Job
	// graph is the collection or DAG that holds the job, if any.
	graph *graph
	// fill puts a parametric job's values into a text.
	fill                       *strings.Replacer
	processors, perNode, hosts int
	// Tags give these, which must not undo what other attributes say.
	leastProcessors int
	needsGPU        bool
	// inputBase is the URL from which the relative entries of the InputSandbox start, if any.
	inputBase string
	// computed are the variables whose values build on others.
	computed []string
}

func (r *reader) text(e *classad.Expr) string {
	if e == nil {
		return ""
	}
	return r.fill.Replace(e.String())
}

func (r *reader) read(description *classad.Expr) error {
	j, executable := r.job, description.Get("executable")
	if r.text(executable) == "" {
		return description.At.Errorf(`there is no Executable; add one like Executable = "run.sh";`)
	}
	r.inputBase = r.text(description.Get("inputsandboxbaseuri"))
	for _, field := range description.Fields {
		name := strings.ToLower(field.Name)
		isLast := field.Value == description.Get(name) // of a repeated attribute, the last one counts
		if isLast && !draft.OneOf(name, structural+" "+sandboxURIs) && !isOfParameters(description, name) {
			if err := r.set(field.Name, field.Value); err != nil {
				return err
			}
		}
	}
	if err := r.sendOutputs(description); err != nil {
		return err
	}
	r.combineResources()
	// DIRAC gives the logs these names unless told otherwise.
	for name, log := range map[string]*string{"std.out": &j.Stdout, "std.err": &j.Stderr} {
		if *log == "" && slices.Contains(j.Outputs, name) {
			*log = name
		}
	}
	if draft.IsOnServer(r.text(executable)) {
		return executable.At.Errorf("the Executable is a URL; list that in the InputSandbox, and give only its name here")
	}
	r.plan.AddExecutable(j, executable.At, r.text(executable))
	if err := r.arguments(description.Get("arguments")); err != nil {
		return err
	}
	if strings.HasPrefix(strings.ToLower(r.text(description.Get("jobtype"))), "mpi") {
		j.Command = append([]string{"mpirun"}, j.Command...)
	}
	r.computeVariables()
	if j.Stdin != "" && !j.Brings(j.Stdin) {
		stdin := description.Get("stdinput")
		j.Sends = append(j.Sends, draft.Send{At: stdin.At, Source: r.text(stdin), Path: j.Stdin})
	}
	return nil
}

// isOfParameters reports whether an attribute gives the values of a parametric job, or is DIRAC's label for one of them.
func isOfParameters(description *classad.Expr, name string) bool {
	isLabel := description.Get("parameters."+name) != nil && !draft.OneOf(name, meaningful) &&
		strings.EqualFold(description.Get(name).String(), "%("+name+")s")
	return strings.HasPrefix(name, "parameter") || isLabel
}

// arguments adds the job's arguments to its command. The grid's middleware puts them on a shell's command line, so a
// text with any shell syntax is run through sh.
func (r *reader) arguments(e *classad.Expr) error {
	j := r.job
	if e != nil && e.Kind == classad.List {
		for _, item := range e.Args {
			j.Command = append(j.Command, r.text(item))
		}
		return nil
	}
	line := r.text(e)
	if strings.ContainsAny(strings.ReplaceAll(line, job.TaskPlaceholder, ""), "$`<>|;&*?(){}~#") {
		j.Command = []string{"sh", "-c", `"$0" ` + line, j.Command[0]}
		return nil
	}
	words, err := shell.Fields(line, func(string) string { return "" })
	if err != nil {
		return e.At.Errorf("Arguments: %w", err)
	}
	j.Command = append(j.Command, words...)
	return nil
}

func (r *reader) set(name string, e *classad.Expr) (err error) {
	j, key, value := r.job, strings.ToLower(name), r.text(e)
	switch key {
	case "jobname":
		j.Name = value
	case "jobtype":
		if draft.OneOf(strings.ToLower(value), "interactive checkpointable partitionable") {
			err = fmt.Errorf("a job of type %s cannot be honoured; make it Normal", value)
		}
	case "stdinput":
		if value != "" && value != os.DevNull {
			j.Stdin = filepath.Base(value)
		}
	case "stdoutput":
		j.Stdout = r.plan.LogName(e.At, "", value)
	case "stderror":
		j.Stderr = r.plan.LogName(e.At, "", value)
	case "inputsandbox":
		return r.inputs(e, 0)
	case "outputsandbox":
		for _, item := range e.Items() {
			if output := r.text(item); output != "" {
				j.Outputs = append(j.Outputs, output)
			}
		}
	case "environment":
		err = r.environment(e)
	case "executionenvironment":
		r.diracEnvironment(e)
	case "priority":
		j.Priority, err = draft.Count(value, 0)
	case "requirements", "cerequirements", "rank":
		return r.expression(key, e)
	case "cputime", "maxcputime":
		j.Time, err = draft.Time(value, time.Second)
		r.plan.Warn(e.At, "%s is taken for seconds on the clock, whatever the speed of the machine; change it with --time", name)
	default:
		var known bool
		known, err = r.setResource(key, e)
		if !known {
			return r.other(name, e)
		}
	}
	if err != nil {
		return e.At.Errorf("%s: %w", name, err)
	}
	return nil
}

// other handles an attribute that sets nothing in the job. It is ignored, with a warning if it has a value, or else
// refused.
func (r *reader) other(name string, e *classad.Expr) error {
	switch key := strings.ToLower(name); {
	case e.String() == "" || e.Kind == classad.List && len(e.Args) == 0:
	case draft.OneOf(key, unsupportedAttributes):
		return e.At.Errorf("%s cannot be honoured; keep to the sandboxes, and use `forage data put` and --data for large files", name)
	case key == "retrycount" || key == "shallowretrycount":
		r.plan.Warn(e.At, "%s is ignored: a task that a site fails always runs again, "+
			"and --retries does so for one that fails by itself", name)
	default:
		return e.At.Wrap(r.plan.IgnoreResource(e.At, name, name, e.String()))
	}
	return nil
}

func (r *reader) expression(key string, e *classad.Expr) (err error) {
	if e.Kind == classad.Text || e.Kind == classad.Bare {
		if e, err = classad.Parse(e.At, e.String()); err != nil {
			return err
		}
	}
	if key == "rank" {
		return classad.Rank(r.plan, r.job, e)
	}
	return classad.Require(r.plan, r.job, e)
}
