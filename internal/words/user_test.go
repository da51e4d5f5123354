package words

import "testing"

func TestSplitUserTakesTheLastAtSign(t *testing.T) {
	type parts struct {
		user, site string
		hasUser    bool
	}
	for text, want := range map[string]parts{
		"north": {"", "north", false}, "@north": {"", "north", true}, "ann@": {"ann", "", true},
		UserAt("ann@example.org", "north"): {"ann@example.org", "north", true},
	} {
		var got parts
		got.user, got.site, got.hasUser = SplitUser(text)
		if got != want {
			t.Errorf("%q gives %+v", text, got)
		}
	}
}
