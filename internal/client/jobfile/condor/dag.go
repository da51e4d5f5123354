package condor

import (
	"slices"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

const allNodes = "ALL_NODES"

// node is a JOB line, together with what other lines say about it.
type node struct {
	at           draft.Place
	name, folder string
	description  []statement
	// source names the node's submit file or SUBMIT-DESCRIPTION, unless the JOB line has its description in braces.
	source string
	// skipped is set by NOOP or DONE. The node then becomes a step that does nothing.
	skipped           bool
	vars              []statement
	retries, priority *int
	parents           []draft.Link
	steps             []*draft.Job
}

// dag is the state that a DAG file shares with the files that it includes or splices in.
type dag struct {
	plan  *draft.Plan
	nodes []*node
	// descriptions has the SUBMIT-DESCRIPTIONs by name, and the parsed submit files under "file " and their paths.
	descriptions map[string][]statement
	// files counts the DAG files that have been opened, to stop a loop.
	files int
}

// scope is one graph: the top file, or a spliced one. A spliced graph has its own names, and its steps get a prefix.
type scope struct {
	*dag
	prefix, folder string
	// named has the nodes that each name stands for: one node, or all the nodes of a splice.
	named map[string][]*node
	// own has the nodes that this graph declares itself, which is what ALL_NODES means.
	own []*node
	// references are the lines that refer to nodes. They are applied last, because a node may be declared below them.
	references []line
}

type line struct {
	at    draft.Place
	words []string
	text  string
}

// ReadDAG adds the nodes of a DAGMan file to the plan, as steps.
func ReadDAG(plan *draft.Plan, file *draft.File) error {
	d := &dag{plan: plan, descriptions: map[string][]statement{}}
	if err := d.graph(file, "", "."); err != nil {
		return err
	}
	plan.Workflow = &job.Spec{Name: draft.Stem(file.Name)}
	byName := make(map[string]*node, len(d.nodes))
	for _, n := range d.nodes {
		if err := d.describe(n); err != nil {
			return err
		}
		byName[n.name], plan.Jobs = n, append(plan.Jobs, n.steps...)
	}
	for _, n := range d.nodes {
		for _, link := range n.parents {
			for _, parent := range byName[link.Step].steps {
				for _, step := range n.steps {
					step.Links = append(step.Links, draft.Link{At: link.At, Step: parent.Name})
				}
			}
		}
	}
	return handOver(plan)
}

// graph reads a file as a graph with its own names.
func (d *dag) graph(file *draft.File, prefix, folder string) error {
	s := &scope{dag: d, prefix: prefix, folder: folder, named: map[string][]*node{}}
	if err := s.read(file); err != nil {
		return err
	}
	if len(s.named) == 0 {
		return file.At(0).Errorf("it has no node; add a line like JOB A a.sub")
	}
	for _, l := range s.references {
		if err := s.applyReference(l); err != nil {
			return err
		}
	}
	return nil
}

func (s *scope) read(file *draft.File) error {
	lines := strings.Split(draft.Plain(file.Text), "\n")
	for i := 0; i < len(lines); i++ {
		l := line{at: file.At(i + 1), text: strings.TrimSpace(lines[i])}
		for strings.HasSuffix(l.text, `\`) && l.text[0] != '#' && i+1 < len(lines) {
			i++
			l.text = l.text[:len(l.text)-1] + " " + strings.TrimSpace(lines[i])
		}
		l.text, _ = cutComment(l.text)
		l.words = strings.Fields(l.text)
		if len(l.words) == 0 {
			continue
		}
		var inline []statement
		if len(l.words) == 3 && l.words[2] == "{" {
			closes := func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "}") }
			length := slices.IndexFunc(lines[i:], closes)
			if length < 0 {
				return l.at.Errorf("this { is not closed; end the description with a line that has only }")
			}
			var err error
			if inline, err = parse(file.At(i+2), lines[i+1:i+length]); err != nil {
				return err
			}
			if !slices.ContainsFunc(inline, func(s statement) bool { return s.keyword == "queue" }) {
				inline = append(inline, statement{at: l.at, keyword: "queue"})
			}
			i += length
			l.words = append(l.words, strings.Fields(strings.TrimSpace(lines[i])[1:])...)
		}
		if err := s.declare(l, inline); err != nil {
			return err
		}
	}
	return nil
}

// declare handles one line. inline is the submit description in braces that follows it, if any.
func (s *scope) declare(l line, inline []statement) error {
	switch keyword := strings.ToUpper(strings.ReplaceAll(l.words[0], "-", "_")); {
	case draft.OneOf(keyword, "PARENT VARS RETRY PRIORITY DONE"):
		s.references = append(s.references, l)
	case draft.OneOf(keyword, "CONFIG DOT NODE_STATUS_FILE JOBSTATE_LOG SET_JOB_ATTR SAVE_POINT_FILE ENV CATEGORY"):
		s.plan.Warn(draft.Place{File: l.at.File}, "its %s lines are ignored", keyword)
	case keyword == "MAXJOBS":
		s.plan.Warn(l.at, "MAXJOBS is ignored: any number of steps may run at once")
	case keyword == "SCRIPT" || keyword == "PRE_SKIP":
		return l.at.Errorf("a script before or after a node cannot be honoured; make it a JOB of its own, with PARENT and CHILD")
	case draft.OneOf(keyword, "FINAL ABORT_DAG_ON SERVICE PROVISIONER CONNECT PIN_IN PIN_OUT REJECT"):
		return l.at.Errorf("%s cannot be honoured: a step runs once its parents have succeeded, "+
			"and is cancelled if one fails; remove the line", l.words[0])
	case keyword == "INCLUDE" && len(l.words) == 2:
		file, err := s.open(l.at, draft.Join(s.folder, l.words[1]))
		if err != nil {
			return err
		}
		return s.read(file)
	case keyword == "SUBMIT_DESCRIPTION" && inline != nil:
		s.descriptions[l.words[1]] = inline
	case keyword == "SUBDAG" && len(l.words) > 3:
		l.words = l.words[1:]
		return s.add(l, nil, true)
	case draft.OneOf(keyword, "JOB NODE SPLICE") && len(l.words) > 2:
		return s.add(l, inline, keyword == "SPLICE")
	default:
		return l.at.Errorf("%.60q is not a line of a DAG that is known here; "+
			"write JOB NAME FILE, PARENT A CHILD B, VARS, RETRY or PRIORITY", l.text)
	}
	return nil
}

func (s *scope) open(at draft.Place, name string) (*draft.File, error) {
	s.files++
	if s.files > draft.MaxSteps/10 || len(s.nodes) > draft.MaxSteps {
		return nil, at.Errorf("the files include each other too often, perhaps in a loop; break it")
	}
	file, err := draft.Open(name)
	if err != nil {
		return nil, at.Errorf("%w; all of a graph must exist when it is submitted", err)
	}
	return file, nil
}

// add reads KEYWORD NAME FILE [DIR FOLDER] [NOOP] [DONE]. If isGraph is set, FILE is another DAG to splice in.
func (s *scope) add(l line, inline []statement, isGraph bool) error {
	name := l.words[1]
	n := &node{at: l.at, name: s.prefix + name, folder: s.folder, description: inline, source: l.words[2]}
	if other := s.named[name]; other != nil {
		return l.at.Errorf("there is already a node called %s, on line %d; rename one", name, other[0].at.Line)
	}
	for rest := l.words[3:]; len(rest) > 0; rest = rest[1:] {
		switch option := strings.ToUpper(rest[0]); {
		case option == "DIR" && len(rest) > 1:
			n.folder, rest = draft.Join(s.folder, rest[1]), rest[1:]
		case option == "NOOP" || option == "DONE":
			n.skipped = true
		default:
			return l.at.Errorf("%q is none of DIR, NOOP and DONE; a file's name cannot have spaces here", rest[0])
		}
	}
	if !isGraph || n.skipped {
		s.nodes, s.own, s.named[name] = append(s.nodes, n), append(s.own, n), []*node{n}
		return nil
	}
	file, err := s.open(l.at, draft.Join(n.folder, n.source))
	if err != nil {
		return err
	}
	first := len(s.nodes)
	err = s.graph(file, n.name+"+", n.folder)
	s.named[name] = slices.Clone(s.nodes[first:])
	return err
}
