package service

import (
	"path"
	"slices"
	"strings"

	"forage/api"
	"forage/job"
	"forage/scheduling"
)

// restrict holds a job to what its submitter may ask for. A user may ask for anything but a parent. A task may not
// name a folder unless it works in the owner's, and a foreign task may pass on no more rights than its own job has.
func (c Caller) restrict(spec *job.Spec) error {
	spec.KeptFor = ""
	if c.keptFor != "" {
		if err := c.restrictKept(spec); err != nil {
			return err
		}
	}
	if c.task == nil {
		spec.Parent, spec.InParentsFolder = "", false
		return nil
	}
	spec.Parent = c.task.job
	sharesFolder := c.task.sharesFolder()
	if sharesFolder {
		spec.CopiedAt = 0 // the task's clock need not agree with the home's
	}
	switch parent := c.task.spec; {
	case (parent.InPlace || spec.InParentsFolder || sharesFolder) && !c.foreign():
		return nil
	case spec.InParentsFolder && parent.ReturnChanged: // the task's lender can write all of that already
		spec.Folder, spec.HomeFolder = parent.Folder, parent.HomeFolder
	case !sharesFolder: // the task's directory may be on another machine, and ends with the task
		spec.Folder = ""
	case spec.Folder != "" && spec.Folder != parent.Folder:
		return Refuse(api.CodeNotForTasks, "the job's results would go to %.200s, and a task at another site may have them "+
			"delivered only to its own folder; keep them below that, or use --in-place", spec.Folder)
	}
	if spec.Origin != nil {
		spec.Origin.InPlaceAtHome, spec.Origin.Linked = false, nil
	}
	if spec.InPlace {
		return Refuse(api.CodeNotForTasks,
			"the job would have to run in the folder that it is submitted from, and that is a task's; give it what it needs as inputs")
	}
	if !c.foreign() {
		return nil
	}
	return c.task.restrictForeign(spec)
}

// sharesFolder reports whether the task pauses for its jobs, and works in the owner's folder itself. It can write all that
// those jobs could deliver there.
func (t *taskCaller) sharesFolder() bool {
	spec := t.spec
	if !spec.Pauses || spec.Origin == nil || spec.Folder == "" {
		return false
	}
	m := spec.MountOf(spec.Origin.Folder)
	return m != nil && m.Kind == job.FolderMount && m.Writable
}

func (t *taskCaller) restrictForeign(spec *job.Spec) error {
	parent := t.spec
	if err := scheduling.InheritPlacement(spec, parent); err != nil {
		return Refuse(api.CodeNotForTasks, "%v", err)
	}
	if spec.Notify != nil && spec.Notify.Email != "" && (parent.Notify == nil || parent.Notify.Email != spec.Notify.Email) {
		return Refuse(api.CodeNotForTasks,
			"a task cannot have mail sent to %s; leave out the address, and it goes to the job's owner", spec.Notify.Email)
	}
	// The home would make the request from inside its own network, and a later fetch would add the owner's credentials.
	if len(spec.Destinations) > 0 {
		return Refuse(api.CodeNotForTasks, "a task at another site cannot have its home write to a URL; "+
			"use `forage run --to` or `forage fetch --to`, which write from the task itself")
	}
	if len(spec.AllowData) == 0 {
		spec.AllowData = parent.AllowData
	}
	for _, pattern := range spec.AllowData {
		isPlainName := !strings.ContainsAny(pattern, `*?[\`)
		if allowed := slices.Contains(parent.AllowData, pattern) || isPlainName && t.mayName(pattern); !allowed {
			return Refuse(api.CodeNotForTasks, "this task's job was not given --allow-data %.80q, and so cannot pass that on", pattern)
		}
	}
	for _, port := range spec.Reach {
		if !slices.Contains(parent.Reach, port) {
			return Refuse(api.CodeNotForTasks, "this task's job was not given --reach %d, and so cannot pass that on", port)
		}
	}
	if spec.Reservation != "" && spec.Reservation != parent.Reservation {
		return Refuse(api.CodeNotForTasks, "this task's job is not in the reservation %.40q, and so cannot use that", spec.Reservation)
	}
	// A task at another site must not choose which account or QOS its owner is charged under.
	spec.Confined, spec.Route = true, parent.Route
	return t.restrictMounts(spec)
}

// mayName reports whether the task's job was allowed to read its owner's data of that name.
func (t *taskCaller) mayName(name string) bool {
	return slices.ContainsFunc(t.spec.AllowData, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}
