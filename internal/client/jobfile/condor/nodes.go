package condor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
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

// findWhole is find for a line that needs a node to be one thing, which a splice is not.
func (s *scope) findWhole(l line, name string) ([]*node, error) {
	nodes, err := s.find(l.at, name)
	if len(nodes) > 0 && !strings.EqualFold(name, allNodes) && nodes[0].Step != s.stepPrefix+name {
		return nil, l.at.Errorf("%s is a splice, which has no scripts of its own; make it a SUBDAG EXTERNAL", name)
	}
	return nodes, err
}

// applyReference applies a line that refers to nodes.
func (s *scope) applyReference(l line) error {
	keyword := strings.ToUpper(strings.ReplaceAll(l.words[0], "-", "_"))
	switch {
	case keyword == "PARENT":
		return s.depend(l)
	case keyword == "SCRIPT":
		return s.addScript(l)
	case len(l.words) < 3 && (keyword != "DONE" || len(l.words) < 2):
		return l.at.Errorf("%s needs a node's name and a value", keyword)
	}
	change, err := parseChange(keyword, l)
	if err != nil {
		return l.at.Wrap(err)
	}
	nodes, err := s.find(l.at, l.words[1])
	for _, n := range nodes {
		change(n)
	}
	return err
}

// parseChange returns what a VARS, RETRY, PRIORITY, PRE_SKIP or DONE line does to a node.
func parseChange(keyword string, l line) (change func(*node), err error) {
	switch keyword {
	case "VARS":
		vars, err := variables(l)
		return func(n *node) { n.Vars = append(n.Vars, vars...) }, err
	case "RETRY":
		return parseRetry(l)
	case "PRIORITY":
		priority, err := draft.Count(l.words[2], -1<<20)
		return func(n *node) { n.Priority = &priority }, err
	case "PRE_SKIP":
		code, err := exitCode(l.words[2])
		if err == nil && code == 0 {
			err = errors.New("PRE_SKIP needs an exit code other than 0")
		}
		return func(n *node) { n.PreSkip = code }, err
	}
	return func(n *node) { n.isDone = true }, nil
}

func parseRetry(l line) (change func(*node), err error) {
	retries, err := draft.Count(l.words[2], 0)
	unlessExit := 0
	switch rest := l.words[3:]; {
	case err != nil:
	case retries > maxRetries:
		err = fmt.Errorf("a node may have up to %d retries; lower the number", maxRetries)
	case len(rest) == 2 && strings.EqualFold(strings.ReplaceAll(rest[0], "_", "-"), "UNLESS-EXIT"):
		unlessExit, err = exitCode(rest[1])
	case len(rest) > 0:
		err = errors.New("write RETRY NODE NUMBER, and perhaps UNLESS-EXIT CODE")
	}
	return func(n *node) { n.MaxRetries, n.unlessExit = retries, unlessExit }, err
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
		for _, earlier := range parents {
			child.parents = append(child.parents, parent{earlier, l.at})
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
