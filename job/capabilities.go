package job

import (
	"fmt"
	"slices"
	"strings"
)

const maxCapabilities, maxCapabilityBytes = 64, 32

// Capabilities is a set of names of things that a site's version and nodes can do. A site lists those that it has,
// and a Shape lists those that its tasks need. Without that, an older lender would ignore the fields of a job
// that it does not know, and run the job wrongly.
//
// The value holds the names in sorted order with commas between them, so equal sets are equal under ==, and a
// Shape can stay a map key. The zero value is the empty set.
type Capabilities string

// NewCapabilities returns the set of the given names, whatever their order and repeats.
func NewCapabilities(names ...string) Capabilities {
	sorted := strings.FieldsFunc(strings.Join(names, ","), func(r rune) bool { return r == ',' })
	slices.Sort(sorted)
	return Capabilities(strings.Join(slices.Compact(sorted), ","))
}

// Names lists the set in sorted order.
func (c Capabilities) Names() []string {
	if c == "" {
		return nil
	}
	return strings.Split(string(c), ",")
}

// MissingFrom returns those of c that the offered set lacks. The result is empty if the offer has them all.
func (c Capabilities) MissingFrom(offered Capabilities) Capabilities {
	if c == "" || c == offered {
		return ""
	}
	has := offered.Names()
	return NewCapabilities(slices.DeleteFunc(c.Names(), func(name string) bool { return slices.Contains(has, name) })...)
}

// Validate checks a set that another site has sent. It accepts names that this version does not know.
func (c Capabilities) Validate() error {
	if strings.Count(string(c), ",") >= maxCapabilities {
		return fmt.Errorf("there are more than %d capabilities", maxCapabilities)
	}
	previous := ""
	for _, name := range c.Names() {
		if name == "" || len(name) > maxCapabilityBytes || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
			return fmt.Errorf("%.40q cannot name a capability; use up to %d small letters, digits, dots, - and _",
				name, maxCapabilityBytes)
		}
		if name <= previous {
			return fmt.Errorf("capability %q is repeated or out of order", name)
		}
		previous = name
	}
	return nil
}
