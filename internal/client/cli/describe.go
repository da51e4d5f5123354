package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile/draft"
	"forage/internal/words"
	"forage/job"
)

// describeState says what state a job is in. The text follows the job's name in a sentence, as in "is running at
// north".
func describeState(j *api.Job) string {
	text := string(j.State)
	if !j.State.Ended() {
		text = "is " + text
	}
	if j.Tasks.Total > 1 {
		text += " (" + describeCounts(j.Tasks) + ")"
	}
	if j.IsWorkflow || (j.Tasks.Total > 1 && j.State != job.Failed) {
		return text + reasonSuffix(j)
	} else if j.Tasks.Total > 1 {
		text += ", first"
	}
	if j.Site != "" && j.State != job.Cancelled {
		text += " at " + j.Site
	}
	if j.State == job.Failed && j.ExitCode != nil {
		text += " with exit code " + strconv.Itoa(*j.ExitCode)
	}
	return text + reasonSuffix(j)
}

// describeEnd is describeState, with where to look next if several tasks may have failed.
func describeEnd(j *api.Job) string {
	if j.Tasks.Total > 1 && j.Tasks.Failed > 0 {
		return fmt.Sprintf("%s; `forage show %s --failed` says which and why", describeState(j), j.ID)
	}
	return describeState(j)
}

// reasonSuffix returns a colon and the job's reason, unless the reason would add nothing to its state.
func reasonSuffix(j *api.Job) string {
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
		{counts.Succeeded, job.Succeeded},
		{counts.Failed, job.Failed},
		{counts.Cancelled, job.Cancelled},
		{counts.Running, job.Running},
		{counts.Waiting, job.Waiting},
	} {
		if count.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count.n, count.state))
		}
	}
	return strings.Join(parts, ", ")
}

// describeSpec adds a field for each part of a job that is set.
func describeSpec(fields *console.Table, spec *job.Spec) {
	needs := []string{words.Count(spec.Cores, "core"), job.FormatBytes(spec.Memory) + " of memory"}
	if spec.Disk > 0 {
		needs = append(needs, job.FormatBytes(spec.Disk)+" of disk")
	}
	if spec.GPUs > 0 {
		needs = append(needs, describeGPUs(spec.GPUs, spec.GPUChoice))
	}
	text := strings.Join(needs, ", ")
	if spec.Nodes > 1 {
		text += " on each of " + words.Count(spec.Nodes, "node")
	}
	if spec.NTasks > 1 {
		text += ", for " + words.Count(spec.NTasks, "MPI rank")
	}
	fields.Field("Command", console.ShellWords(spec.Command))
	fields.Field("Needs", text+", for up to "+job.FormatDuration(spec.Time))
	if spec.MaxMemory > spec.Memory {
		fields.Field("May grow to", job.FormatBytes(spec.MaxMemory)+" of memory")
	}
	if spec.Route != (job.Route{}) {
		fields.Field("At home", spec.Route.String())
	}
	fields.Field("Array", spec.Array.String())
	fields.Field("Variables", describeVariables(spec.Env))
	fields.Field("Inputs", console.ShellWords(inputPaths(spec)))
	fields.Field("Downloads", describeDownloads(spec))
	fields.Field("Outputs", console.ShellWords(spec.Outputs))
	describeWorld(fields, spec)
	fields.Field("Requires", spec.Require)
	fields.Field("Rank", spec.Rank)
	fields.Field("Only at", strings.Join(spec.Sites, ", "))
	if spec.Priority != 0 {
		fields.Field("Priority", strconv.Itoa(spec.Priority))
	}
	if spec.NoRerun {
		fields.Field("Reruns", "never")
	}
	describeOptions(fields, spec)
}

func describeOptions(fields *console.Table, spec *job.Spec) {
	var after []string
	for _, id := range spec.Awaits() {
		switch {
		case !spec.Accepts(id, job.Succeeded):
			id += " has failed"
		case spec.Accepts(id, job.Failed):
			id += " has ended"
		}
		after = append(after, string(id))
	}
	fields.Field("After", strings.Join(after, ", "))
	if spec.BeginAt > 0 {
		fields.Field("Begins", time.UnixMilli(spec.BeginAt).Format(time.DateTime+" MST"))
	}
	fields.Field("Image", describeImage(spec))
	logs := slices.DeleteFunc([]string{spec.Stdout, spec.Stderr}, func(name string) bool { return name == "" })
	fields.Field("Logs", console.ShellWords(slices.Compact(logs)))
	if spec.Notify != nil {
		fields.Field("Notifies", cmp.Or(spec.Notify.Email, "its owner"))
	}
	if spec.Table != nil {
		fields.Field("Values", strings.Join(spec.Table.Columns, ", "))
	}
	fields.Field("Secrets", strings.Join(spec.Secrets, ", "))
	fields.Field("Comment", spec.Comment)
	fields.Field("Reaches", describePorts(spec.Reach))
	fields.Field("Reservation", string(spec.Reservation))
	if spec.Port > 0 {
		fields.Field("Gang", fmt.Sprintf("its tasks start together, and reach each other at port %d", spec.Port))
	} else if spec.Together {
		fields.Field("Gang", "its tasks start together")
	}
	fields.Field("May read", console.ShellWords(spec.AllowData))
	if spec.AtOnce > 0 {
		fields.Field("At once", strconv.Itoa(spec.AtOnce))
	}
	if spec.Retries > 0 {
		fields.Field("Retries", strconv.Itoa(spec.Retries))
	}
	if c := spec.Checkpoint; c != nil {
		fields.Field("Checkpoint", console.ShellWord(c.Path))
	}
	if spec.InPlace {
		fields.Field("Runs in", spec.Folder)
	} else {
		fields.Field("Results go to", describeDestinations(spec))
	}
}

// describeImage names an image by where it is from, which for a registry's includes its digest.
func describeImage(spec *job.Spec) string {
	for _, input := range spec.Inputs {
		if input.Path == spec.Image && input.Role == job.ImageRole {
			return input.Source
		} else if input.Path == spec.Image {
			return cmp.Or(input.URL, spec.Image)
		}
	}
	return ""
}

func describeDownloads(spec *job.Spec) string {
	var urls []string
	for _, input := range spec.Inputs {
		if input.URL != "" && input.Path != spec.Image {
			urls = append(urls, input.URL)
		}
	}
	return strings.Join(urls, ", ")
}

func describeDestinations(spec *job.Spec) string {
	var places []string
	if spec.Folder != "" {
		places = append(places, spec.Folder)
	}
	for _, destination := range spec.Destinations {
		place := destination.URL
		if destination.Endpoint != "" {
			place += " at " + destination.Endpoint
		}
		if destination.Path != "" {
			place += " (" + destination.Path + ")"
		}
		places = append(places, place)
	}
	return strings.Join(places, ", ")
}

// describeVariables shows the last ones, which are those that the user has named.
func describeVariables(env []string) string {
	const mostShown = 8
	if len(env) <= mostShown {
		return console.ShellWords(env)
	}
	return fmt.Sprintf("%s and %d more, which --json shows", console.ShellWords(env[len(env)-mostShown:]), len(env)-mostShown)
}

func describeWorld(fields *console.Table, spec *job.Spec) {
	byKind := map[job.MountKind][]string{}
	for _, m := range spec.AllMounts() {
		byKind[m.Kind] = append(byKind[m.Kind], describeMount(&m))
	}
	fields.Field("Mounts", strings.Join(slices.Concat(byKind[job.FolderMount], byKind[job.DataMount]), ", "))
	fields.Field("Environments", strings.Join(byKind[job.EnvironmentMount], ", "))
	if paths := strings.Join(byKind[job.SystemMount], ", "); spec.System == job.HomeSystem {
		fields.Field("System", "this site's: "+paths)
	} else if paths != "" {
		needs := slices.Concat(spec.SystemNeeds.Modules, spec.SystemNeeds.Programs)
		fields.Field("System", "this site's, at a lender that does not advertise "+strings.Join(needs, ", ")+": "+paths)
	}
}

func describeMount(m *job.Mount) string {
	text := console.ShellWord(draft.FormatMount(m))
	if len(m.Sites) > 0 {
		text += " (only at " + strings.Join(m.Sites, ", ") + ")"
	}
	return text
}

// inputPaths shows a submit folder as ".", however many parts it has.
func inputPaths(spec *job.Spec) []string {
	paths := []string{}
	for _, input := range spec.Inputs {
		isCopy := slices.ContainsFunc(spec.Mounts, func(m job.Mount) bool { return m.Copy != "" && m.Copy == input.CID })
		if !isCopy && (!input.Part || len(paths) == 0) {
			paths = append(paths, input.Path)
		}
	}
	return paths
}

// describePorts writes ports in a row as a range.
func describePorts(ports []uint16) string {
	numbers := make([]int, len(ports))
	for i, port := range slices.Sorted(slices.Values(ports)) {
		numbers[i] = int(port)
	}
	return job.ArrayOf(numbers).String()
}
