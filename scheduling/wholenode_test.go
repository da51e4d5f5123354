package scheduling

import (
	"testing"
	"time"

	"forage/job"
)

func TestAWholeNodeIsOneOfTheHomesOrElseOfTheLargestKind(t *testing.T) {
	for _, c := range []struct {
		sites       []int
		asked, want int
		only        []string
	}{
		{sites: []int{4, 16, 8}, asked: 1, want: 4},
		{sites: []int{4, 16, 8}, asked: 5, want: 16},
		{sites: []int{0, 8, 16}, asked: 1, want: 16},
		{sites: []int{4, 16, 8}, asked: 1, want: 8, only: []string{"c"}},
		{sites: []int{4, 8}, asked: 9, want: 9},
	} {
		spec := job.Spec{WholeNode: true, AllMemory: true, Sites: c.only, Needs: job.Needs{Nodes: 1, Time: time.Hour}}
		spec.Cores = c.asked
		warning, fits := newGrid(t, c.sites...).sites["a"].FitToNode(&spec), c.want != c.asked
		if spec.Cores != c.want || (spec.Memory == 64<<30) != fits || (warning != "") != fits {
			t.Errorf("%+v: got %+v, %q", c, spec.Needs, warning)
		}
	}
}
