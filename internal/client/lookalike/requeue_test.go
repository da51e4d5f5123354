package lookalike

import (
	"testing"

	"forage/api"
	"forage/job"
)

func TestATaskMayBeRunningBeforeItsHomeHearsOfTheStart(t *testing.T) {
	in := func(phase job.Phase) *api.Attempt { return &api.Attempt{Phase: phase.String()} }
	for name, c := range map[string]struct {
		row  api.LedgerRow
		want bool
	}{
		"never sent": {api.LedgerRow{State: job.Waiting}, false},
		"sent":       {api.LedgerRow{State: job.Waiting, Attempt: in(job.PhaseBound)}, true},
		"staging":    {api.LedgerRow{State: job.Waiting, Attempt: in(job.PhaseStaging)}, true},
		"taken back": {api.LedgerRow{State: job.Waiting, Attempt: in(job.PhaseEnded)}, false},
		"running":    {api.LedgerRow{State: job.Running, Attempt: in(job.PhaseRunning)}, true},
		"cancelled":  {api.LedgerRow{State: job.Cancelled, Attempt: in(job.PhaseRunning)}, false},
	} {
		if got := (record{LedgerRow: c.row}).mayBeRunning(); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
