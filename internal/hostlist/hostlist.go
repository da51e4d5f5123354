// Package hostlist reads and writes lists of hosts in the short form of Slurm and pdsh, like "c[01-16,20],gpu1".
// The package has no state.
package hostlist

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxHosts bounds what one list expands to.
const maxHosts = 1 << 18

// Expand returns the hosts of a list.
func Expand(list string) (hosts []string, err error) {
	for list != "" {
		var item string
		item, list = cutItem(list)
		names, ok := expandItem(item, maxHosts-len(hosts))
		if !ok {
			return nil, fmt.Errorf("%.80q is not a list of up to %d hosts; write it like \"c[01-16,20],gpu1\"", item, maxHosts)
		}
		hosts = append(hosts, names...)
	}
	return hosts, nil
}

// cutItem cuts a list at the first comma outside brackets.
func cutItem(list string) (item, rest string) {
	inside := false
	for i, c := range list {
		switch {
		case c == '[' || c == ']':
			inside = c == '['
		case c == ',' && !inside:
			return list[:i], list[i+1:]
		}
	}
	return list, ""
}

// expandItem reports false for an item that is malformed, or has more hosts than the limit.
func expandItem(item string, limit int) (hosts []string, ok bool) {
	const maxItemBytes = 1 << 20
	hosts, ok = []string{""}, item != "" && len(item) <= maxItemBytes
	for ok && item != "" {
		text, rest, hasRanges := strings.Cut(item, "[")
		ranges, after, closed := strings.Cut(rest, "]")
		numbers := []string{""}
		if hasRanges {
			numbers = expandRanges(ranges, limit/len(hosts))
		}
		const maxNameBytes = 253
		ok = hasRanges == closed && len(numbers) > 0 && limit > 0 && !strings.ContainsAny(text, "] \t\n") &&
			len(hosts[0])+len(text) <= maxNameBytes
		var longer []string
		for i := 0; ok && i < len(hosts); i++ {
			for _, number := range numbers {
				longer = append(longer, hosts[i]+text+number)
			}
		}
		hosts, item = longer, after
	}
	return hosts, ok
}

// maxDigits keeps every number within an int.
const maxDigits = 9

// expandRanges returns nil for ranges that are malformed, or have more numbers than the limit.
func expandRanges(ranges string, limit int) (numbers []string) {
	for part := range strings.SplitSeq(ranges, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 31)
		last, lastErr := strconv.ParseUint(to, 10, 31)
		if firstErr != nil || lastErr != nil || len(from) > maxDigits || last < first || int(last-first) >= limit-len(numbers) {
			return nil
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(from), n))
		}
	}
	return numbers
}

// numbered is a host's name, cut around its last number. The digits are empty if it has none.
type numbered struct{ prefix, digits, suffix string }

func split(host string) numbered {
	label, _, _ := strings.Cut(host, ".")
	end := strings.LastIndexAny(label, "0123456789") + 1
	prefix := strings.TrimRight(host[:end], "0123456789")
	if end == 0 || end-len(prefix) > maxDigits {
		return numbered{prefix: host}
	}
	return numbered{prefix, host[len(prefix):end], host[end:]}
}

// Compress returns the list of some hosts, sorted and without repeats.
func Compress(hosts []string) string {
	names := make([]numbered, len(hosts))
	for i, host := range hosts {
		names[i] = split(host)
	}
	slices.SortFunc(names, func(a, b numbered) int {
		return cmp.Or(cmp.Compare(a.prefix, b.prefix), cmp.Compare(a.suffix, b.suffix), len(a.digits)-len(b.digits),
			cmp.Compare(a.digits, b.digits))
	})
	var items []string
	for names = slices.Compact(names); len(names) > 0; {
		first, count := names[0], 1
		for first.digits != "" && count < len(names) && names[count].prefix == first.prefix && names[count].suffix == first.suffix {
			count++
		}
		if count > 1 {
			first.digits = "[" + rangesOf(names[:count]) + "]"
		}
		items, names = append(items, first.prefix+first.digits+first.suffix), names[count:]
	}
	return strings.Join(items, ",")
}

func rangesOf(names []numbered) string {
	var ranges []string
	for len(names) > 0 {
		from, count := names[0].digits, 1
		first, _ := strconv.Atoi(from)
		for count < len(names) && names[count].digits == fmt.Sprintf("%0*d", len(from), first+count) {
			count++
		}
		if count > 1 {
			from += "-" + names[count-1].digits
		}
		ranges, names = append(ranges, from), names[count:]
	}
	return strings.Join(ranges, ",")
}
