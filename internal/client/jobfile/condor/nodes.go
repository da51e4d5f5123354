package condor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"forage/internal/client/jobfile/draft"
)

// find returns the nodes that these names stand for.
func (s *scope) find(at draft.Place, names ...string) (nodes []*node, err error) {
	for _, name := range names {
		switch {
		case strings.EqualFold(name, allNodes):
			nodes = append(nodes, s.own...)
		case s.named[name] == nil:
			return nil, at.Errorf("no node is called %q; add a JOB line for it, or mend the spelling", name)
		default:
			nodes = append(nodes, s.named[name]...)
		}
	}
	return nodes, nil
}

// applyReference applies a line that refers to nodes: PARENT, VARS, RETRY, PRIORITY or DONE.
func (s *scope) applyReference(l line) error {
	keyword := strings.ToUpper(l.words[0])
	if keyword == "PARENT" {
		return s.depend(l)
	}
	if len(l.words) < 3 && (keyword != "DONE" || len(l.words) < 2) {
		return l.at.Errorf("%s needs a node's name and a value", keyword)
	}
	nodes, err := s.find(l.at, l.words[1])
	if err != nil {
		return err
	}
	var vars []statement
	var number int
	switch keyword {
	case "VARS":
		vars, err = variables(l)
	case "RETRY":
		if number, err = draft.Count(l.words[2], 0); len(l.words) > 3 {
			s.plan.Warn(l.at, "UNLESS-EXIT is ignored: a node that fails runs again whatever its exit code")
		}
	case "PRIORITY":
		number, err = draft.Count(l.words[2], -1<<20)
	}
	for _, n := range nodes {
		switch keyword {
		case "VARS":
			n.vars = append(n.vars, vars...)
		case "RETRY":
			n.retries = &number
		case "PRIORITY":
			n.priority = &number
		case "DONE":
			n.skipped = true
		}
	}
	return l.at.Wrap(err)
}

// depend applies a line of the form PARENT ... CHILD ...
func (s *scope) depend(l line) error {
	middle := slices.IndexFunc(l.words, func(word string) bool { return strings.EqualFold(word, "CHILD") })
	if middle < 2 || middle == len(l.words)-1 {
		return l.at.Errorf("write PARENT and its nodes, then CHILD and its nodes")
	}
	parents, parentErr := s.find(l.at, l.words[1:middle]...)
	children, childErr := s.find(l.at, l.words[middle+1:]...)
	if len(parents)*len(children) > 10*draft.MaxSteps {
		return l.at.Errorf("this makes %d links; put a NOOP node between the two groups", len(parents)*len(children))
	}
	for _, child := range children {
		for _, parent := range parents {
			child.parents = append(child.parents, draft.Link{At: l.at, Step: parent.name})
		}
	}
	return cmp.Or(parentErr, childErr)
}

var (
	varsHead = draft.Pattern(`(?i)^\S+\s+\S+\s+(?:(PREPEND|APPEND)\s+)?`)
	variable = draft.Pattern(`^(\+?[\w.]+)\s*=\s*"((?:[^"\\]|\\.)*)"\s*`)
	unescape = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
)

// variables parses the NAME="VALUE" pairs of a VARS line.
func variables(l line) (vars []statement, err error) {
	head := append(varsHead().FindStringSubmatch(l.text), "", "")
	for rest := l.text[len(head[0]):]; rest != ""; {
		parts := variable().FindStringSubmatch(rest)
		if parts == nil {
			return nil, fmt.Errorf(`expected NAME="VALUE" before %.40q`, rest)
		}
		vars = append(vars, statement{at: l.at, keyword: strings.ToLower(head[1]), name: parts[1], value: unescape.Replace(parts[2])})
		rest = rest[len(parts[0]):]
	}
	return vars, nil
}

// describe makes the steps of a node by running its submit description. Many nodes share a submit file, so each file
// is parsed only once.
func (d *dag) describe(n *node) (err error) {
	if n.skipped {
		n.steps = []*draft.Job{draft.NewJob(n.at)}
		n.steps[0].Name, n.steps[0].Command = n.name, []string{"true"}
		return nil
	}
	path := draft.Join(n.folder, n.source)
	for _, known := range [...][]statement{d.descriptions[n.source], d.descriptions["file "+path]} {
		if n.description == nil {
			n.description = known
		}
	}
	if n.description == nil {
		file, err := draft.Open(path)
		if err != nil {
			return n.at.Wrap(err)
		}
		if n.description, err = parseFile(file); err != nil {
			return err
		}
		d.descriptions["file "+path] = n.description
	}
	s := newSubmit(d.plan, n.folder)
	s.vars = n.vars
	s.setLive("job node_name dag_node_name", n.name)
	s.setLive("retry", "0")
	if n.steps, err = s.readJobs(n.at, n.description); err != nil {
		return fmt.Errorf("%w (node %s)", err, n.name)
	}
	for i, step := range n.steps {
		step.Name, step.At = n.name, n.at
		if len(n.steps) > 1 {
			step.Name += "-" + strconv.Itoa(i+1)
		}
		step.Retries, step.Priority = *cmp.Or(n.retries, &step.Retries), *cmp.Or(n.priority, &step.Priority)
		// The whole graph sends one message.
		d.plan.Workflow.Notify, step.Notify = cmp.Or(d.plan.Workflow.Notify, step.Notify), nil
	}
	return nil
}
