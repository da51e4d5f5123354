package worker

import (
	"strings"
	"testing"
)

func FuzzAMaskDoesNotDependOnHowItsStreamIsCut(f *testing.F) {
	f.Add("a hunter2 b hunter22 hunter hunhunter2 true hunte", uint8(1))
	f.Add("hunter2hunter2", uint8(3))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		m := newMask(map[string]string{"A": "hunter2\n", "B": "hunter22", "SHORT": "true"})
		var got []byte
		for rest := text; rest != ""; {
			n := min(int(size)+1, len(rest))
			got, rest = append(got, m.apply([]byte(rest[:n]), false)...), rest[n:]
		}
		got = append(got, m.apply(nil, true)...)
		if want := strings.NewReplacer("hunter22", "[secret B]", "hunter2", "[secret A]").Replace(text); string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
