package condor

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

const allNodes = "ALL_NODES"

// maxFiles is the most DAG files that one submit opens.
const maxFiles = draft.MaxSteps / 10

// node is a JOB or SUBDAG line, together with what other lines say about it.
type node struct {
	LateNode
	isDone bool
	// unlessExit is the exit code that ends its retries, or 0.
	unlessExit int
	parents    []parent

	// These are set when its steps are made.
	isVisited bool
	whyLate   string
	steps     []*draft.Job
	passedOn  ancestry
}

// parent is a node that another waits for, by the line at a place.
type parent struct {
	*node
	at draft.Place
}

// dag is the state that a DAG file shares with the files that it includes, splices in, or has as sub-DAGs.
type dag struct {
	plan *draft.Plan
	// id stands in for the number of DAGMan's own job.
	id int
	// descriptions has the SUBMIT-DESCRIPTIONs by name, and parsed the submit files by path.
	descriptions, parsed map[string][]statement
	// inspected has, by path, what each script was found to need.
	inspected map[string]*draft.Job
	// variables are those that ENV lines give, and those of the submitter's that submit files have read.
	variables map[string]string
	// declared has the absolute paths of the outputs of the steps so far.
	declared map[string]bool
	// uploaders are the steps so far that write to URLs.
	uploaders []*draft.Job
	// checking has the paths of the late sub-DAGs that are being read just now.
	checking map[string]bool
	// done has the names of the steps that need not run again.
	done                        map[string]bool
	alwaysRunPost, hasLateNodes bool
	// files and nodes count what has been read, to stop a loop.
	files, nodes int
}

// scope is one graph: a DAG file, or a spliced one. It has its own names.
type scope struct {
	*dag
	// stepPrefix goes before the names of its steps, and namePrefix before the names that its jobs see.
	stepPrefix, namePrefix, folder string
	// named has the nodes that each name stands for: one node, or all the nodes of a splice.
	named map[string][]*node
	// own has the nodes that this graph declares itself, which is what ALL_NODES means. all has those of its splices too.
	own, all []*node
	// references are the lines that refer to nodes. They are applied last, because a node may be declared below them.
	references []line
}

type line struct {
	at    draft.Place
	words []string
	text  string
}

// ReadDAG adds the nodes of a DAGMan file to the plan, as steps.
func ReadDAG(plan *draft.Plan, file *draft.File) error { return newDAG(plan).read(file, ".", nil) }

func newDAG(plan *draft.Plan) *dag {
	return &dag{
		plan: plan, id: NewCluster(), descriptions: map[string][]statement{}, parsed: map[string][]statement{},
		inspected: map[string]*draft.Job{}, variables: map[string]string{}, declared: map[string]bool{},
		checking: map[string]bool{},
	}
}

// read makes the plan a workflow of a DAG whose paths start from folder.
func (d *dag) read(file *draft.File, folder string, priority *int) error {
	nodes, err := d.graph(file, &scope{folder: folder})
	if err != nil {
		return err
	}
	addPriority(nodes, priority)
	d.plan.Workflow = &job.Spec{Name: draft.Stem(file.Name)}
	if d.plan.Jobs, err = d.makeSteps(nodes, ancestry{}); err != nil {
		return err
	}
	return handOver(d.plan)
}

// graph reads a file into a new scope, and returns its nodes.
func (d *dag) graph(file *draft.File, s *scope) ([]*node, error) {
	s.dag, s.named = d, map[string][]*node{}
	if err := s.readLines(file); err != nil {
		return nil, err
	}
	if len(s.named) == 0 {
		return nil, file.At(0).Errorf("it has no node; add a line like JOB A a.sub")
	}
	for _, l := range s.references {
		if err := s.applyReference(l); err != nil {
			return nil, err
		}
	}
	return s.all, nil
}

func (s *scope) readLines(file *draft.File) error {
	lines := strings.Split(draft.Plain(file.Text), "\n")
	for i := 0; i < len(lines); i++ {
		l := line{at: file.At(i + 1), text: strings.TrimSpace(lines[i])}
		for strings.HasSuffix(l.text, `\`) && l.text[0] != '#' && i+1 < len(lines) {
			i++
			l.text = l.text[:len(l.text)-1] + " " + strings.TrimSpace(lines[i])
		}
		if !scriptLine().MatchString(l.text) { // DAGMan passes all the words on
			l.text, _ = cutComment(l.text)
		}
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

var scriptLine = draft.Pattern(`(?i)^SCRIPT\s`)

// declare handles one line. inline is the submit description in braces that follows it, if any.
func (s *scope) declare(l line, inline []statement) error {
	switch keyword := strings.ToUpper(strings.ReplaceAll(l.words[0], "-", "_")); {
	case draft.OneOf(keyword, "PARENT VARS RETRY PRIORITY DONE SCRIPT PRE_SKIP"):
		s.references = append(s.references, l)
	case keyword == "CONFIG" && len(l.words) == 2:
		return s.configure(l)
	case keyword == "ENV" && len(l.words) > 2:
		return s.setVariables(l)
	case draft.OneOf(keyword, "DOT NODE_STATUS_FILE JOBSTATE_LOG SET_JOB_ATTR SAVE_POINT_FILE CATEGORY"):
		s.plan.Warn(draft.Place{File: l.at.File}, "its %s lines are ignored", keyword)
	case keyword == "MAXJOBS":
		s.plan.Warn(l.at, "MAXJOBS is ignored: any number of steps may run at once")
	case draft.OneOf(keyword, "FINAL ABORT_DAG_ON SERVICE PROVISIONER CONNECT PIN_IN PIN_OUT REJECT TOLERANCE"):
		return l.at.Errorf("%s cannot be honoured: a step runs once its parents have succeeded, "+
			"and is cancelled if one fails; remove the line", l.words[0])
	case keyword == "INCLUDE" && len(l.words) == 2:
		file, err := s.open(l.at, draft.Join(s.folder, l.words[1]))
		if err != nil {
			return err
		}
		return s.readLines(file)
	case keyword == "SUBMIT_DESCRIPTION" && inline != nil:
		s.descriptions[l.words[1]] = inline
	case keyword == "SUBDAG" && len(l.words) > 3:
		l.words = l.words[1:]
		return s.add(l, keyword, nil)
	case draft.OneOf(keyword, "JOB NODE SPLICE") && len(l.words) > 2:
		return s.add(l, keyword, inline)
	default:
		return l.at.Errorf("%.60q is not a line of a DAG that is known here; "+
			"write JOB NAME FILE, PARENT A CHILD B, SCRIPT, VARS, RETRY or PRIORITY", l.text)
	}
	return nil
}

// configure reads the one setting of a CONFIG file that changes what runs.
func (s *scope) configure(l line) error {
	file, err := s.open(l.at, draft.Join(s.folder, l.words[1]))
	if err != nil {
		s.plan.Warn(draft.Place{}, "%v, so it is ignored", err)
		return nil
	}
	for _, setting := range alwaysRunPost().FindAllStringSubmatch(file.Text, -1) {
		if s.alwaysRunPost, err = draft.Truth(setting[1]); err != nil {
			return l.at.Errorf("DAGMAN_ALWAYS_RUN_POST: %w", err)
		}
	}
	s.plan.Warn(l.at, "of the settings in %s, only DAGMAN_ALWAYS_RUN_POST is read", l.words[1])
	return nil
}

var alwaysRunPost = draft.Pattern(`(?im)^[ \t]*DAGMAN_ALWAYS_RUN_POST[ \t]*=[ \t]*(\w+)`)

// setVariables reads ENV GET NAME... or ENV SET NAME=VALUE;..., which give variables to scripts, getenv and $ENV.
func (s *scope) setVariables(l line) error {
	switch action := strings.ToUpper(l.words[1]); action {
	case "GET":
		for _, name := range l.words[2:] {
			if value, set := os.LookupEnv(name); set {
				s.variables[name] = value
			}
		}
		return nil
	case "SET":
		_, text, _ := strings.Cut(l.text, l.words[1])
		entries, err := environmentEntries(strings.TrimSpace(text))
		for _, entry := range entries {
			name, value, found := strings.Cut(entry, "=")
			if !found || name == "" {
				return l.at.Errorf("%.40q is not of the form NAME=VALUE", entry)
			}
			s.variables[name] = value
		}
		return l.at.Wrap(err)
	}
	return l.at.Errorf("write ENV GET NAME, or ENV SET NAME=VALUE")
}

func (d *dag) open(at draft.Place, name string) (*draft.File, error) {
	d.files++
	if d.files > maxFiles || d.nodes > draft.MaxSteps {
		d.files = maxFiles + 1
		return nil, at.Errorf("the files include each other too often, perhaps in a loop; break it")
	}
	file, err := draft.Open(name)
	return file, at.Wrap(err)
}

// add reads KEYWORD NAME FILE [DIR FOLDER] [NOOP] [DONE], where the keyword is JOB, SUBDAG or SPLICE.
func (s *scope) add(l line, keyword string, inline []statement) error {
	name := l.words[1]
	n := &node{LateNode: LateNode{
		At: l.at, Step: s.stepPrefix + name, Name: s.namePrefix + name, Folder: s.folder,
		Description: inline, Source: l.words[2], IsGraph: keyword == "SUBDAG",
	}}
	if other := s.named[name]; other != nil {
		return l.at.Errorf("there is already a node called %s, on line %d; rename one", name, other[0].At.Line)
	}
	for rest := l.words[3:]; len(rest) > 0; rest = rest[1:] {
		switch option := strings.ToUpper(rest[0]); {
		case option == "DIR" && len(rest) > 1:
			n.Folder, rest = draft.Join(s.folder, rest[1]), rest[1:]
		case option == "NOOP":
			n.IsNoop = true
		case option == "DONE":
			n.isDone = true
		default:
			return l.at.Errorf("%q is none of DIR, NOOP and DONE; a file's name cannot have spaces here", rest[0])
		}
	}
	if keyword != "SPLICE" || n.IsNoop || n.isDone {
		s.nodes++
		s.all, s.own, s.named[name] = append(s.all, n), append(s.own, n), []*node{n}
		return nil
	}
	file, err := s.open(l.at, draft.Join(n.Folder, n.Source))
	if err != nil {
		return fmt.Errorf("%w; a splice must exist at submit, and SUBDAG EXTERNAL need not", err)
	}
	s.named[name], err = s.graph(file, &scope{stepPrefix: n.Step + "+", namePrefix: n.Name + "+", folder: n.Folder})
	s.all = append(s.all, s.named[name]...)
	return err
}
