package scheduling

import (
	"slices"
	"testing"

	"forage/job"
)

func TestARestoreHoldsOnlyOpenJobsThatMustNotRunTwice(t *testing.T) {
	record := func(id job.ID, noRerun bool, state job.State) SavedJob {
		return SavedJob{Job: &Job{ID: id, Spec: job.Spec{NoRerun: noRerun}}, Tally: Tally{Job: id, State: state}}
	}
	saved := Saved{Jobs: []SavedJob{
		record("waiting", true, job.Waiting), record("running", true, job.Running),
		record("cancelled", true, job.Cancelled), record("may rerun", false, job.Running),
	}}
	if got, want := saved.HoldAfterRestore(), []job.ID{"waiting", "running"}; !slices.Equal(got, want) {
		t.Errorf("holds %q, want %q", got, want)
	}
}
