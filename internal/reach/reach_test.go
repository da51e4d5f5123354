package reach

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func parsed(t *testing.T, entries string) *List {
	t.Helper()
	list, err := Parse(strings.Fields(entries))
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func TestOnlyThePublicInternetIsPublic(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: "203.0.113.7 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:203.0.113.7 64:ff9b::203.0.113.7",
		false: "127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.2 " +
			"198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::10.0.0.1 " +
			"::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1::1 2001::1",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if IsPublic(netip.MustParseAddr(address)) != want {
				t.Errorf("%s: want %v", address, want)
			}
		}
	}
}

func TestWhatAListAllows(t *testing.T) {
	for _, c := range []struct {
		entries, to, name string
		want              bool
	}{
		{"", "203.0.113.7:80", "", false},
		{"public", "203.0.113.7:80", "", true},
		{"public", "10.1.2.3:80", "", false},
		{"public !203.0.113.0/24", "203.0.113.7:80", "", false},
		{"public !203.0.113.0/24", "[::ffff:203.0.113.7]:80", "", false},
		{"public !203.0.113.0/24", "[64:ff9b::203.0.113.7]:80", "", false},
		{"10.1.9.9/16", "10.1.2.3:80", "", true},
		{"10.1.0.0/16", "10.2.2.3:80", "", false},
		{"10.1.0.0/16 !10.1.2.3", "10.1.2.3:80", "", false},
		{"10.1.2.3:443", "10.1.2.3:443", "", true},
		{"10.1.2.3:443", "10.1.2.3:80", "", false},
		{"[fd00::1]:443", "[fd00::1]:443", "", true},
		{"Mirror.Example.org", "10.1.2.3:80", "mirror.example.ORG.", true},
		{"mirror.example.org", "10.1.2.3:80", "", false},
		{"mirror.example.org:443", "10.1.2.3:80", "mirror.example.org", false},
		{"*.example.org", "203.0.113.7:80", "a.b.example.org.", true},
		{"*.example.org", "203.0.113.7:80", "badexample.org.", false},
		{"*.example.org", "10.1.2.3:80", "a.example.org.", false},
	} {
		if got := parsed(t, c.entries).Allows(netip.MustParseAddrPort(c.to), []string{c.name}); got != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func TestOnlyListedNamesMayBeLookedUp(t *testing.T) {
	list := parsed(t, "10.0.0.0/8 a.example.org *.example.net 127.0.0.1:3128")
	if !list.MayLookUp("x.example.net.") || list.MayLookUp("x.a.example.org.") || !parsed(t, "public").MayLookUp("any.example.") {
		t.Error("a name is judged wrongly")
	}
	if !slices.Equal(list.Hosts(), []string{"a.example.org"}) || fmt.Sprint(list.Services()) != "[127.0.0.1:3128]" {
		t.Errorf("the hosts are %v and the services %v", list.Hosts(), list.Services())
	}
}

func TestMistakesAreExplained(t *testing.T) {
	for entries, hint := range map[string]string{
		"all public": "stand alone", "none": "write []", "pubic": `"public"`, "localhost:80": "full name", "10.1.2": "network like",
		"10.1.0.0/33": "network like", "10.1.2.3:0": "address like", "a.org:65536": "full name", "https://a.org": "full name",
		"*": "full name", "127.0.0.1": "needs a port", "127.0.0.0/8": "needs a port", "::1": "needs a port",
		"!a.org": "must exclude", "!10.1.2.3:80": "must exclude", strings.Repeat("a.org ", maxEntries+1): "more than 100",
	} {
		if _, err := Parse(strings.Fields(entries)); !strings.Contains(fmt.Sprint(err), hint) {
			t.Errorf("%.20s: %v", entries, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, entry := range []string{"public", "!10.0.0.0/8", "[fd00::1]:443", "*.example.org:443", "10.1.2.3"} {
		f.Add(entry)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		list, err := Parse([]string{entry, "!10.0.0.0/8"})
		if err == nil && list.Allows(netip.MustParseAddrPort("10.1.2.3:443"), list.Hosts()) {
			t.Errorf("%q overrides an exclusion", entry)
		}
	})
}
