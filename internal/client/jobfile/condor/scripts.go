package condor

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"forage/internal/client/jobfile/draft"
)

// Script is a program that a SCRIPT line runs in a node's folder.
type Script struct {
	At draft.Place `json:"at"`
	// Words are the program and its arguments. A word like $RETURN is a macro, and there are no quotes.
	Words []string `json:"words"`
	// If DeferFor is set, a script that exits with DeferCode runs again after so long.
	DeferCode int           `json:"defer_code,omitempty"`
	DeferFor  time.Duration `json:"defer_for,omitempty"`
	// DebugFile, if set, is added to with the script's DebugStream, which is STDOUT, STDERR or ALL.
	DebugFile   string `json:"debug_file,omitempty"`
	DebugStream string `json:"debug_stream,omitempty"`
}

// Scripts are those of one node.
type Scripts struct {
	Pre  *Script `json:"pre,omitempty"`
	Post *Script `json:"post,omitempty"`
	Hold *Script `json:"hold,omitempty"`
	// PreSkip, if set, is the exit code with which Pre makes the node succeed at once.
	PreSkip int `json:"pre_skip,omitempty"`
}

func (s *Scripts) all() (all []*Script) {
	for _, script := range [...]*Script{s.Pre, s.Post, s.Hold} {
		if script != nil {
			all = append(all, script)
		}
	}
	return all
}

// ScriptMacros are the arguments that DAGMan replaces for every script, and ResultMacros those that it replaces only
// after the node's jobs.
const (
	ScriptMacros = "$JOB $NODE $RETRY $MAX_RETRIES $DAGID $DAG_STATUS $NODE_COUNT $QUEUED_COUNT $DONE_COUNT " +
		"$FAILED_COUNT $FUTILE_COUNT"
	ResultMacros = "$RETURN $PRE_SCRIPT_RETURN $SUCCESS $JOBID $CLUSTERID $JOB_COUNT $JOB_ABORT_COUNT " +
		"$EXIT_CODES $EXIT_CODE_COUNTS $EXIT_CODE_LIST"
)

// addScript applies a SCRIPT line. As in DAGMan, it replaces an earlier script of the same kind.
func (s *scope) addScript(l line) error {
	script, rest, err := parseScriptOptions(l)
	if err != nil {
		return l.at.Wrap(err)
	}
	if len(rest) < 3 || !draft.OneOf(strings.ToUpper(rest[0]), "PRE POST HOLD") {
		return l.at.Errorf("write SCRIPT [DEFER CODE SECONDS] [DEBUG FILE STREAM], then PRE, POST or HOLD, a node and a program")
	}
	kind := strings.ToUpper(rest[0])
	script.Words = rest[2:]
	for _, word := range script.Words {
		switch macro := strings.ToUpper(word); {
		case kind == "PRE" && draft.OneOf(macro, ResultMacros):
			return l.at.Errorf("%s has no value before the node's job; use it in a POST script", word)
		case word[0] == '$' && !draft.OneOf(macro, ScriptMacros+" "+ResultMacros):
			s.plan.Warn(l.at, "%.40s is none of DAGMan's macros, so the script gets it as it is", word)
		}
	}
	nodes, err := s.findWhole(l, rest[1])
	for _, n := range nodes {
		switch kind {
		case "PRE":
			n.Pre = script
		case "POST":
			n.Post = script
		default:
			n.Hold = script
		}
	}
	return err
}

// parseScriptOptions reads DEFER and DEBUG, and returns the words after them.
func parseScriptOptions(l line) (script *Script, rest []string, err error) {
	script, rest = &Script{At: l.at}, l.words[1:]
	if len(rest) > 2 && strings.EqualFold(rest[0], "DEFER") {
		if script.DeferCode, err = exitCode(rest[1]); err != nil {
			return nil, nil, fmt.Errorf("DEFER: %w", err)
		}
		seconds, err := draft.Count(rest[2], 0)
		if err != nil {
			return nil, nil, fmt.Errorf("DEFER takes an exit code and then seconds: %w", err)
		}
		script.DeferFor, rest = time.Duration(max(seconds, 1))*time.Second, rest[3:]
	}
	if len(rest) > 2 && strings.EqualFold(rest[0], "DEBUG") {
		script.DebugFile, script.DebugStream, rest = rest[1], strings.ToUpper(rest[2]), rest[3:]
		if !draft.OneOf(script.DebugStream, "STDOUT STDERR ALL") {
			return nil, nil, errors.New("DEBUG takes a file, and then STDOUT, STDERR or ALL")
		}
	}
	return script, rest, nil
}

// exitCode reads a command's exit code. HTCondor writes the end by signal N as -N, and the result has 128+N for that.
func exitCode(text string) (int, error) {
	const mostSignal = 64
	code, err := draft.Count(text, -mostSignal)
	switch {
	case err != nil || code > 255:
		return 0, fmt.Errorf("%.40q is not an exit code; give one from 0 to 255", text)
	case code < 0:
		return 128 - code, nil
	}
	return code, nil
}
