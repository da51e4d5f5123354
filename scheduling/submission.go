package scheduling

import (
	"fmt"
	"slices"
	"strings"

	"forage/job"
)

// KeepAtHome limits a job that runs in place to its home, since only there does its folder exist. It leaves any other
// job as it is. It fails if the job has asked for other sites alone.
func KeepAtHome(spec *job.Spec, home string) error {
	if !spec.InPlace {
		return nil
	}
	if len(spec.Sites) > 0 && !slices.Contains(spec.Sites, home) {
		return fmt.Errorf("the job runs in place, which it can do only at %s; leave out --site", home)
	}
	spec.Sites = []string{home}
	return nil
}

// InheritPlacement limits a job that a task at another site submits, so that this site gains nothing by speaking for
// the task. The job gets no higher priority than its parent, and runs at no site that is closed to its parent.
func InheritPlacement(spec, parent *job.Spec) error {
	if len(spec.Sites) == 0 {
		spec.Sites = parent.Sites
	}
	closedToParent := func(site string) bool { return !slices.Contains(parent.Sites, site) }
	if len(parent.Sites) > 0 && slices.ContainsFunc(spec.Sites, closedToParent) {
		return fmt.Errorf("this task's job may run only at %s, and so may those that it submits", strings.Join(parent.Sites, ", "))
	}
	spec.Priority = min(spec.Priority, parent.Priority)
	return nil
}
