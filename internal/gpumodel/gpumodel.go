// Package gpumodel compares the names of GPUs. One model has many: "a100" or "nvidia_a100_80gb" in a batch system, and
// "NVIDIA A100-SXM4-80GB" in its driver. The package has no state.
package gpumodel

import (
	"slices"
	"strconv"
	"strings"
)

// brands are the words that one site writes before a model and another leaves out.
var brands = []string{"nvidia", "tesla", "geforce", "quadro", "amd", "radeon", "instinct", "intel"}

func wordsOf(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
}

// Matches reports whether a GPU with a name is of the wanted type. Only whole words match, so an A10 is no A100. A slice of
// a GPU, which NVIDIA calls MIG, matches only a type that names a slice.
func Matches(wanted, name string) bool {
	want, have := wordsOf(wanted), wordsOf(name)
	if len(want) == 0 || slices.ContainsFunc(want, isSlice) != slices.ContainsFunc(have, isSlice) {
		return false
	}
	for len(want) > 1 && slices.Contains(brands, want[0]) {
		want = want[1:]
	}
	isMissing := func(word string) bool { return !spells(have, word) }
	return spells(have, strings.Join(want, "")) || !slices.ContainsFunc(want, isMissing)
}

// spells reports whether some neighbouring words make up a text, as "RTX 3090" does "rtx3090".
func spells(words []string, text string) bool {
	for first := range words {
		rest := text
		for _, word := range words[first:] {
			var found bool
			rest, found = strings.CutPrefix(rest, word)
			if !found {
				break
			}
			if rest == "" {
				return true
			}
		}
	}
	return false
}

// isSlice recognises the "3g" of "3g.20gb". A slice has at most seven parts, so "32g" is an amount of memory.
func isSlice(word string) bool {
	return len(word) == 2 && word[0] >= '1' && word[0] <= '7' && word[1] == 'g'
}

// leastGiB has the memory of the smallest variant of each common model.
var leastGiB = map[string]int64{
	"k80": 12, "p40": 24, "p100": 12, "t4": 16, "v100": 16, "v100s": 32, "a2": 16, "a10": 24, "a10g": 24, "a16": 16, "a30": 24,
	"a40": 48, "a100": 40, "l4": 24, "l40": 48, "l40s": 48, "h100": 80, "h200": 141, "gh200": 96, "b200": 180,
	"a4000": 16, "a5000": 24, "a6000": 48, "rtx2080ti": 11, "rtx3090": 24, "rtx4090": 24, "rtx5090": 32,
	"mi100": 32, "mi210": 64, "mi250": 64, "mi250x": 64, "mi300x": 192,
}

// Memory returns the bytes that a GPU has at least, going by its name, or 0 if the name does not tell.
func Memory(name string) int64 {
	words := wordsOf(name)
	for _, word := range slices.Backward(words) { // the memory of a slice comes after that of its GPU
		number, hasUnit := strings.CutSuffix(strings.TrimSuffix(word, "b"), "g")
		if gib, err := strconv.ParseUint(number, 10, 12); hasUnit && err == nil && !isSlice(word) {
			return int64(gib) << 30
		}
	}
	return leastOfModel(name) << 30
}

// IsKnown reports whether a name is that of a common model.
func IsKnown(name string) bool { return leastOfModel(name) > 0 }

func leastOfModel(name string) (gib int64) {
	for model, least := range leastGiB {
		if Matches(model, name) && (gib == 0 || least < gib) {
			gib = least
		}
	}
	return gib
}

// Nominal rounds the memory that a driver reports up to the whole GiB under which the GPU is sold.
func Nominal(bytes int64) int64 { return (bytes + 1<<30 - 1) >> 30 << 30 }
