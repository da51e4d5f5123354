// Package words helps to phrase counts and names for people. It imports nothing of Forage, so that every layer can use it.
package words

import "strconv"

// Count writes "1 core" or "2 cores".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
