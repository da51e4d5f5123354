package job

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestEqualSetsOfCapabilitiesAreEqualValues(t *testing.T) {
	set := NewCapabilities("mounts", "fuse", "", "mounts")
	if set != NewCapabilities("fuse", "mounts") || !slices.Equal(set.Names(), []string{"fuse", "mounts"}) || set.Validate() != nil {
		t.Errorf("the set is %q: %v", set, set.Validate())
	}
	if empty := NewCapabilities(); empty != "" || empty.Names() != nil || empty.Validate() != nil {
		t.Errorf("the empty set is %q", empty)
	}
}

func TestMissingCapabilities(t *testing.T) {
	for _, c := range []struct{ needed, offered, missing Capabilities }{
		{"", "", ""}, {"", "a", ""}, {"a", "a,b", ""}, {"a,b,c", "b", "a,c"}, {"mount", "mounts", "mount"}, {"a", "", "a"},
	} {
		if got := c.needed.MissingFrom(c.offered); got != c.missing {
			t.Errorf("%q lacks %q of %q; want %q", c.offered, got, c.needed, c.missing)
		}
	}
}

func TestMalformedCapabilitiesAreRefused(t *testing.T) {
	var many []string
	for i := range maxCapabilities + 1 {
		many = append(many, strconv.Itoa(i))
	}
	long := Capabilities(strings.Repeat("a", maxCapabilityBytes+1))
	for _, set := range []Capabilities{"b,a", "a,a", ",", "a,", "A", "a b", "a\x1bb", long, NewCapabilities(many...)} {
		if (Shape{Needs: validSpec().Needs, Capabilities: set}).Validate() == nil {
			t.Errorf("a shape that needs %q is accepted", set)
		}
	}
	if err := NewCapabilities(many[1:]...).Validate(); err != nil {
		t.Errorf("the largest set is refused: %v", err)
	}
}
