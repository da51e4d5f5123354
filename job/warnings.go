package job

import (
	"fmt"
	"slices"
)

const maxWarnings, maxWarningChars = 20, 1000

// SomeWarnings joins lists of warnings into as many as a Spec can keep.
func SomeWarnings(lists ...[]string) (kept []string) {
	for _, warning := range slices.Concat(lists...) {
		warning = fmt.Sprintf("%.*s", maxWarningChars, warning)
		if warning != "" && len(kept) < maxWarnings &&
			!slices.Contains(kept, warning) {
			kept = append(kept, warning)
		}
	}
	return kept
}

func validateWarnings(warnings []string) error {
	if len(warnings) > maxWarnings {
		return fmt.Errorf("the job has %d warnings to keep and the limit is %d; leave some out", len(warnings), maxWarnings)
	}
	return checkLength("a warning", 4*maxWarningChars, warnings...)
}
