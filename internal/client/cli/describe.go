package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"forage/api"
	"forage/internal/words"
	"forage/job"
)

// describeState says where a job stands, to follow its name in a sentence.
func describeState(j *api.Job) string {
	text := string(j.State)
	if !j.State.Ended() {
		text = "is " + text
	}
	if j.Tasks.Total > 1 {
		text += " (" + describeCounts(j.Tasks) + ")"
	}
	if j.IsWorkflow || (j.Tasks.Total > 1 && j.State != job.Failed) {
		return text + because(j)
	} else if j.Tasks.Total > 1 {
		text += ", first"
	}
	if j.Site != "" && j.State != job.Cancelled {
		text += " at " + j.Site
	}
	if j.State == job.Failed && j.ExitCode != nil {
		text += " with exit code " + strconv.Itoa(*j.ExitCode)
	}
	return text + because(j)
}

func because(j *api.Job) string {
	if j.Reason == "" || j.State == job.Succeeded || j.Reason == "cancelled on request" {
		return ""
	}
	return ": " + j.Reason
}

func describeCounts(counts api.TaskCounts) string {
	var parts []string
	for _, count := range []struct {
		n     int
		state job.State
	}{
		{counts.Succeeded, job.Succeeded}, {counts.Failed, job.Failed}, {counts.Cancelled, job.Cancelled},
		{counts.Running, job.Running}, {counts.Waiting, job.Waiting},
	} {
		if count.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count.n, count.state))
		}
	}
	return strings.Join(parts, ", ")
}

func describeSpec(fields *table, spec *job.Spec) {
	needs := []string{words.Count(spec.Cores, "core"), job.FormatBytes(spec.Memory) + " of memory"}
	if spec.Disk > 0 {
		needs = append(needs, job.FormatBytes(spec.Disk)+" of disk")
	}
	if spec.GPUs > 0 {
		needs = append(needs, words.Count(spec.GPUs, "GPU"))
	}
	text := strings.Join(needs, ", ")
	if spec.Nodes > 1 {
		text += " on each of " + words.Count(spec.Nodes, "node")
	}
	if spec.NTasks > 0 {
		text += ", for " + words.Count(spec.NTasks, "MPI rank")
	}
	fields.field("Command", shellWords(spec.Command))
	fields.field("Needs", text+", for up to "+job.FormatDuration(spec.Time))
	fields.field("Array", spec.Array.String())
	fields.field("Environment", shellWords(spec.Env))
	fields.field("Inputs", shellWords(inputPaths(spec)))
	fields.field("Outputs", shellWords(spec.Outputs))
	fields.field("Requires", spec.Require)
	fields.field("Rank", spec.Rank)
	fields.field("Only at", strings.Join(spec.Sites, ", "))
	if spec.Priority != 0 {
		fields.field("Priority", strconv.Itoa(spec.Priority))
	}
	if spec.NoRerun {
		fields.field("Reruns", "never")
	}
	describeWishes(fields, spec)
}

func describeWishes(fields *table, spec *job.Spec) {
	var after []string
	for _, id := range spec.Awaits() {
		after = append(after, string(id))
	}
	fields.field("After", strings.Join(after, ", "))
	fields.field("Image", spec.Image)
	fields.field("Logs", shellWords(slices.Compact(slices.DeleteFunc([]string{spec.Stdout, spec.Stderr}, func(name string) bool { return name == "" }))))
	if spec.Notify != nil {
		fields.field("Notifies", cmp.Or(spec.Notify.Email, "its owner"))
	}
	if spec.Table != nil {
		fields.field("Values", strings.Join(spec.Table.Columns, ", "))
	}
	fields.field("May read", shellWords(spec.AllowData))
	if spec.AtOnce > 0 {
		fields.field("At once", strconv.Itoa(spec.AtOnce))
	}
	if spec.Retries > 0 {
		fields.field("Retries", strconv.Itoa(spec.Retries))
	}
	if c := spec.Checkpoint; c != nil {
		fields.field("Checkpoint", shellWord(c.Path))
	}
	if spec.InPlace {
		fields.field("Runs in", spec.Folder)
	} else {
		fields.field("Results go to", spec.Folder)
	}
}

func inputPaths(spec *job.Spec) []string {
	paths := make([]string, len(spec.Inputs))
	for i, input := range spec.Inputs {
		paths[i] = input.Path
	}
	return paths
}
