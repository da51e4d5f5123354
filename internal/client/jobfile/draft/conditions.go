package draft

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Need adds a CEL condition to the job, unless the job has it already.
func (j *Job) Need(condition string) {
	if condition != "" && !slices.Contains(j.Conditions, condition) {
		j.Conditions = append(j.Conditions, condition)
	}
}

// NeedPath makes the job require a site that advertises an absolute path, or a folder above it.
func (j *Job) NeedPath(path string) {
	if !IsSystem(path) {
		j.Need("paths.exists(p, " + strconv.Quote(filepath.Clean(path)+"/") + `.startsWith(p + "/"))`)
	}
}

// Module returns the condition that a site has an environment module.
func Module(name string) string { return strconv.Quote(name) + " in modules" }

// Software returns the condition that a site has the software of this name.
func Software(name string) string { return strconv.Quote(name) + " in software" }

// All joins conditions with &&. It skips empty ones, and puts brackets around those that need them.
func All(conditions ...string) string {
	conditions = slices.DeleteFunc(slices.Clone(conditions), func(c string) bool { return c == "" })
	for i, condition := range conditions {
		if len(conditions) > 1 && (strings.Contains(condition, "||") || strings.Contains(condition, "?")) {
			conditions[i] = "(" + condition + ")"
		}
	}
	return strings.Join(conditions, " && ")
}
