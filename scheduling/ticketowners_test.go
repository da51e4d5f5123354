package scheduling

import (
	"slices"
	"testing"
)

func TestOnlyTheOwnerOfATicketCountsForItsFile(t *testing.T) {
	g := newGrid(t, 0, 1)
	g.submit("a", "ann", reading(genome, false))
	g.submit("a", "bob")
	g.locate(genome)
	if got := g.sites["a"].TicketOwners("b", genome.CID); !slices.Equal(got, []string{"ann"}) {
		t.Errorf("the owners are %q, want only ann", got)
	}
}
