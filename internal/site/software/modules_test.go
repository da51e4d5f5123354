package software

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"forage/internal/site/config"
)

func TestListingsOfBothModuleSystems(t *testing.T) {
	const listing = `/usr/share/modules/modulefiles:
dot
gcc/12.2(default:stable) <L>
gcc/new(@)

/opt/my modules:
bio/
bio/blast/2.14
Lmod has detected the following error
`
	want := strings.Fields("bio bio/blast bio/blast/2 bio/blast/2.14 dot gcc gcc/12 gcc/12.2 gcc/default gcc/new gcc/stable")
	if got, err := advertised(parseListing(listing), []string{"*"}); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	got, _ := advertised(parseListing(listing), []string{"gcc/1*", "dot"})
	if !slices.Equal(got, strings.Fields("dot gcc gcc/12 gcc/12.2")) {
		t.Errorf("chose %q", got)
	}
}

func TestManyModulesLoseTheirShortVersionsFirst(t *testing.T) {
	var names []string
	for i := range 20_000 {
		names = append(names, fmt.Sprintf("package%05d/1.2.3-foss-2024a", i))
	}
	if got, err := advertised(names[:5000], []string{"*"}); err != nil || len(got) != 10_000 {
		t.Errorf("5,000 modules give %d names: %v", len(got), err)
	}
	if got, err := advertised(names, []string{"*"}); err == nil || len(strings.Join(got, "  ")) > maxModuleBytes {
		t.Errorf("20,000 modules give %d names: %v", len(got), err)
	}
}

func TestABrokenPrologueLeavesTheRest(t *testing.T) {
	in, err := Survey(t.Context(), &config.Software{Prologue: ". /no/such/file", Names: []string{"blast"}})
	if err == nil || !strings.Contains(err.Error(), "/no/such/file") ||
		len(in.Attributes()) != 4 || len(in.Attributes()["software"].List) != 1 {
		t.Errorf("got %+v, %v", in, err)
	}
}
