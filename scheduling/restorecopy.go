package scheduling

import "forage/job"

// HoldAfterRestore returns the jobs that must be put on hold when a site is restored from a backup, which is a copy of
// its store as it was some time ago.
//
// A job that is open in the copy may have run since. For most jobs a second run is only a waste, but a no-rerun job must
// never start twice, so it waits until its owner has looked and released it.
func (s *Saved) HoldAfterRestore() []job.ID {
	var held []job.ID
	for _, saved := range s.Jobs {
		if saved.Job.Spec.NoRerun && !saved.Tally.State.Ended() {
			held = append(held, saved.Job.ID)
		}
	}
	return held
}
