package jdl

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"forage/internal/client/jobfile/classad"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// inherited are the attributes of a collection or a DAG that apply to each node that does not set them itself.
const inherited = "inputsandbox inputsandboxbaseuri outputsandboxbasedesturi requirements rank environment"

// readNodes reads a collection, whose nodes are a list, or a DAG, whose nodes have names.
func readNodes(plan *draft.Plan, file *draft.File, root *classad.Expr) error {
	plan.Workflow = &job.Spec{Name: draft.Stem(file.Name)}
	for _, field := range root.Fields {
		if key := strings.ToLower(field.Name); key == "jobname" {
			plan.Workflow.Name = field.Value.String()
		} else if !draft.OneOf(key, inherited+" type nodes dependencies") {
			plan.Ignore(field.Value.At, field.Name)
		}
	}
	nodes, err := listNodes(root)
	if err != nil {
		return err
	}
	// A node may refer to one that comes later, so all descriptions are listed before any is read.
	g := &graph{root: root, descriptions: map[string]*classad.Expr{}, steps: map[string]*draft.Job{}}
	for _, node := range nodes {
		g.descriptions[strings.ToLower(node.Name)] = node.Value
	}
	for _, node := range nodes {
		jobs, err := readJobs(plan, node.Value, g)
		if err != nil {
			return err
		} else if len(jobs) > 1 {
			return node.Value.At.Errorf("the parameters of %s give jobs that differ in more than their texts; "+
				"make them nodes of their own", node.Name)
		}
		jobs[0].Name, g.steps[strings.ToLower(node.Name)] = node.Name, jobs[0]
		plan.Jobs = append(plan.Jobs, jobs[0])
	}
	for _, pair := range slices.Concat(root.Get("dependencies").Items(), root.Get("nodes").Get("dependencies").Items()) {
		if err := g.depend(pair); err != nil {
			return err
		}
	}
	uploaders := slices.DeleteFunc(slices.Clone(plan.Jobs), func(j *draft.Job) bool { return len(j.Targets) == 0 })
	for _, step := range plan.Jobs {
		if i := slices.IndexFunc(uploaders, step.Reads); i >= 0 && uploaders[i] != step && len(step.Links) > 0 {
			return step.At.Errorf("%s reads a URL that %s writes, but URLs are read at submit; "+
				"name the file as root.nodes.%[2]s.description.OutputSandbox[N]", step.Name, uploaders[i].Name)
		}
		for i, link := range step.Links {
			if other := g.steps[strings.ToLower(link.Step)]; other != nil {
				step.Links[i].Step = other.Name
			}
		}
	}
	return nil
}

// graph is a collection or a DAG. The keys of its maps are the nodes' names in lower case.
type graph struct {
	root         *classad.Expr
	descriptions map[string]*classad.Expr
	steps        map[string]*draft.Job
}

// listNodes returns each node's name and whole description.
func listNodes(root *classad.Expr) ([]classad.Field, error) {
	all := root.Get("nodes")
	isDependencies := func(f classad.Field) bool { return strings.EqualFold(f.Name, "dependencies") }
	nodes := slices.DeleteFunc(slices.Clone(all.Fields), isDependencies)
	for _, item := range all.Args {
		nodes = append(nodes, classad.Field{Value: item})
	}
	if len(nodes) == 0 {
		return nil, all.At.Errorf("there are no nodes; describe each job in [ ]")
	}
	for i, node := range nodes {
		description, err := describe(node.Value)
		if err != nil {
			return nil, err
		}
		for _, field := range root.Fields {
			if draft.OneOf(strings.ToLower(field.Name), inherited) && description.Get(field.Name) == nil {
				description.Fields = append(description.Fields, field)
			}
		}
		if name := cmp.Or(node.Value.Get("nodename"), description.Get("nodename")); name != nil && node.Name == "" {
			node.Name = name.String()
		}
		nodes[i] = classad.Field{Name: cmp.Or(node.Name, "node"+strconv.Itoa(i+1)), Value: description}
	}
	return nodes, nil
}

// describe returns a node's description, which may be in the node itself or in a file that it names.
func describe(node *classad.Expr) (*classad.Expr, error) {
	if script := cmp.Or(node.Get("pre"), node.Get("post")); script != nil {
		return nil, script.At.Errorf("a script before or after a node cannot be honoured; make it a node of its own")
	}
	name := node.Get("file")
	if name == nil {
		return cmp.Or(node.Get("description"), node), nil
	}
	file, err := draft.Open(name.String())
	if err != nil {
		return nil, name.At.Wrap(err)
	}
	return classad.ParseFile(file)
}

// depend reads one dependency, {parents, children}, where each side is a node or a list of nodes.
func (g *graph) depend(pair *classad.Expr) error {
	if pair.Kind != classad.List || len(pair.Args) != 2 {
		return pair.At.Errorf("write each dependency as {parent, child}, where either may be a list in { }")
	}
	for _, child := range pair.Args[1].Items() {
		step := g.steps[strings.ToLower(child.String())]
		if step == nil {
			return child.At.Errorf("no node is called %q; add it, or mend the spelling", child)
		}
		for _, parent := range pair.Args[0].Items() {
			step.Links = append(step.Links, draft.Link{At: parent.At, Step: parent.String()})
		}
	}
	return nil
}

// reference reads root.InputSandbox or root.nodes.NAME.description.OutputSandbox, with or without an index.
func (r *reader) reference(e *classad.Expr) error {
	name := e
	if e.Kind == classad.Operation && e.Text == "[]" {
		name = e.Args[0]
	}
	path := strings.Split(name.Text, ".")
	var sandbox *classad.Expr
	switch last := path[len(path)-1]; {
	case r.graph == nil:
	case len(path) == 2 && strings.EqualFold(last, "inputsandbox"):
		sandbox = r.graph.root.Get(last)
	case len(path) >= 4 && r.graph.descriptions[strings.ToLower(path[2])] != nil:
		sandbox = r.graph.descriptions[strings.ToLower(path[2])].Get(last)
	}
	items := sandbox.Items()
	if name != e {
		index := int(e.Args[1].Number)
		if e.Args[1].Kind != classad.Number || index < 0 || index >= len(items) {
			index, items = -1, nil
		}
		items = items[max(index, 0) : index+1]
	}
	if len(items) == 0 {
		return e.At.Errorf("%s names no file; check the node's name, and count its files from 0", e.Source)
	}
	if !strings.EqualFold(path[len(path)-1], "outputsandbox") {
		return r.inputs(&classad.Expr{Kind: classad.List, Args: items}, 1)
	}
	link := draft.Link{At: e.At, Step: path[2], Path: ".", Layout: job.Flat}
	if !slices.ContainsFunc(r.job.Links, func(l draft.Link) bool { return l.Step == link.Step }) {
		r.job.Links = append(r.job.Links, link)
	}
	for _, item := range items {
		if output := filepath.Clean(item.String()); output != filepath.Base(output) {
			r.job.Aliases = append(r.job.Aliases, draft.Move{From: output, To: filepath.Base(output)})
		}
	}
	return nil
}
