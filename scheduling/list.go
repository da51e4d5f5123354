package scheduling

import "slices"

// without removes an element in place and keeps the order. This package uses a list in place of a set wherever
// the order of a loop reaches the output, because a map's order would differ from run to run.
func without[T comparable](list []T, e T) []T {
	if i := slices.Index(list, e); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
