package draft

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Need adds a condition, once.
func (j *Job) Need(condition string) {
	if condition != "" && !slices.Contains(j.Conditions, condition) {
		j.Conditions = append(j.Conditions, condition)
	}
}

// NeedPath asks for a site that has an absolute path.
func (j *Job) NeedPath(path string) {
	if !IsSystem(path) {
		j.Need("paths.exists(p, " + strconv.Quote(filepath.Clean(path)+"/") + `.startsWith(p + "/"))`)
	}
}

// Module is the condition that a site has an environment module.
func Module(name string) string { return strconv.Quote(name) + " in modules" }

// Software is the condition that a site has named software.
func Software(name string) string { return strconv.Quote(name) + " in software" }

// All joins conditions, leaving out the empty ones.
func All(conditions ...string) string {
	conditions = slices.DeleteFunc(slices.Clone(conditions), func(c string) bool { return c == "" })
	for i, condition := range conditions {
		if len(conditions) > 1 && (strings.Contains(condition, "||") || strings.Contains(condition, "?")) {
			conditions[i] = "(" + condition + ")"
		}
	}
	return strings.Join(conditions, " && ")
}
