package e2e

import (
	"flag"
	"strconv"
	"testing"
)

// ending records how a test was ended.
type ending struct {
	testing.TB
	how string
}

func (e *ending) Skip(...any)  { e.record("skipped") }
func (e *ending) Fatal(...any) { e.record("failed") }

// record keeps the first ending only, because a real test would not have gone on.
func (e *ending) record(how string) {
	if e.how == "ran" {
		e.how = how
	}
}

func TestEachTierRunsSkipsOrFails(t *testing.T) {
	present := func(tb testing.TB) { Need(tb, "sh") }
	missing := func(tb testing.TB) { Need(tb, "forage-has-no-such-program") }
	wasShort := strconv.FormatBool(testing.Short())
	t.Cleanup(func() { _ = flag.Set("test.short", wasShort) })
	for _, c := range []struct {
		name                    string
		test                    func(testing.TB)
		short, requireAll, slow string
		want                    string
	}{
		{"an installed program", present, "false", "1", "", "ran"},
		{"an installed program under -short", present, "true", "", "", "skipped"},
		{"a missing program", missing, "false", "", "", "skipped"},
		{"a missing program in CI", missing, "false", "1", "", "failed"},
		{"a missing program in CI under -short", missing, "true", "1", "", "skipped"},
		{"a slow test", Slow, "false", "", "", "skipped"},
		{"a slow test that is asked for", Slow, "false", "", "1", "ran"},
		{"a slow test that CI forgot to ask for", Slow, "false", "1", "", "failed"},
		{"a slow test under -short", Slow, "true", "1", "1", "skipped"},
	} {
		t.Setenv(requireAllVariable, c.requireAll)
		t.Setenv(slowVariable, c.slow)
		if err := flag.Set("test.short", c.short); err != nil {
			t.Fatal(err)
		}
		test := &ending{TB: t, how: "ran"}
		c.test(test)
		if test.how != c.want {
			t.Errorf("%s: got %s, want %s", c.name, test.how, c.want)
		}
	}
}
