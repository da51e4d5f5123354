package scheduling

import (
	"cmp"
	"slices"

	"forage/job"
)

// The pausing jobs of one workflow share a folder, and a task at another site works on its own view of that. So they
// take turns: each starts only once the changes of the one before have been delivered. Otherwise two tasks that add to
// one file would each return a version without the other's lines.

// turn is a pausing job's place in its workflow's line.
type turn struct {
	// line is the key in jobTable.lines, or "" if the job is in none.
	line       job.ID
	awaitsTurn bool
}

// updateTurn puts a job into its line if it is at work or could start, and otherwise takes it out.
func (jt *jobTable) updateTurn(j *openJob) {
	atWork := j.Running+j.undelivered > 0
	belongs := !j.State.Ended() && (atWork || j.unbound() > 0 && !j.isKeptBack())
	if belongs == (j.line != "") && (!atWork || !j.awaitsTurn) {
		return
	}
	key := cmp.Or(j.line, jt.outermostWorkflow(j))
	line, concerned := jt.lines[key], []*openJob{j}
	concerned = append(concerned, line[:min(len(line), 1)]...)
	if j.line != "" {
		line = without(line, j)
	}
	j.line = key
	switch {
	case !belongs:
		j.line = ""
	case atWork: // it was at work before a restart
		line = slices.Insert(line, 0, j)
	default:
		line = append(line, j)
	}
	jt.lines[key] = line
	if len(line) == 0 {
		delete(jt.lines, key)
	}
	for _, other := range append(concerned, line[:min(len(line), 1)]...) {
		other.awaitsTurn = other.line != "" && line[0] != other
		jt.recountLots(other)
	}
}

// outermostWorkflow returns the ID of what the user has submitted, and a job has come from.
func (jt *jobTable) outermostWorkflow(j *openJob) job.ID {
	for parent := j; parent != nil; parent = jt.pausingParent(j) {
		j = parent
	}
	return cmp.Or(j.Workflow, j.ID)
}
