package hostlist

import (
	"slices"
	"strings"
	"testing"
)

func TestBothWays(t *testing.T) {
	for list, hosts := range map[string]string{
		"": "", "login": "login", "c[1-3,7],g1": "c1 c2 c3 c7 g1", "n[9-10]": "n9 n10", "n[098-100]": "n098 n099 n100",
		"n,n[1,01]": "n n1 n01", "r1n[1-2],r2n1": "r1n1 r1n2 r2n1", "ws[1-2].lab3.example": "ws1.lab3.example ws2.lab3.example",
	} {
		if got, err := Expand(list); err != nil || strings.Join(got, " ") != hosts {
			t.Errorf("%q expands to %q, %v", list, got, err)
		}
		shuffled := append(strings.Fields(hosts), strings.Fields(hosts)...)
		slices.Reverse(shuffled)
		if got := Compress(shuffled); got != list {
			t.Errorf("%q compresses to %q", hosts, got)
		}
	}
	if got, _ := Expand("r[1-2]n[1-2]"); strings.Join(got, " ") != "r1n1 r1n2 r2n1 r2n2" {
		t.Error(got)
	}
}

func TestMalformedAndHugeListsAreRefused(t *testing.T) {
	for _, list := range []string{"c[1-", "c1]", "c[]", "c[3-1]", "c[a]", "a,,b", "a b", "c[0-999999]", "[1-999][1-999]", "c[-1]"} {
		if hosts, err := Expand(list); err == nil {
			t.Errorf("%q gave %d hosts", list, len(hosts))
		}
	}
}

func FuzzList(f *testing.F) {
	f.Add("c[01-16,20]x,gpu1.a2")
	f.Fuzz(func(t *testing.T, list string) {
		hosts, err := Expand(list)
		if err != nil || slices.ContainsFunc(hosts, func(host string) bool { return len(host) > 253 }) {
			return
		}
		again, err := Expand(Compress(hosts))
		if err != nil || !slices.Equal(slices.Compact(slices.Sorted(slices.Values(hosts))), slices.Sorted(slices.Values(again))) {
			t.Errorf("%q came back as %q, %v", hosts, again, err)
		}
	})
}
