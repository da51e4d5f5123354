package api

import (
	"context"

	"forage/job"
)

// OwnTask is what a running task can learn of itself, in order to submit jobs that work in its folder.
type OwnTask struct {
	Job    job.ID `json:"job"`
	Number int64  `json:"number"`
	Task   int    `json:"task"`
	// Folder is where the home writes all that the task changes in its directory, or is empty if it does not.
	Folder string `json:"folder,omitempty"`
	// Directory is the task's directory, as the task knows it.
	Directory string `json:"directory"`
	// InPlace says that this is the owner's own folder, and Copy that it is the task's alone. Otherwise it is a mount.
	InPlace bool `json:"in_place,omitempty"`
	Copy    bool `json:"copy,omitempty"`
	// Changed are the mounts to which the task has written more than its logs. The home gets that only when the task ends.
	Changed []string `json:"changed,omitempty"`
}

// OwnTask describes the task that calls it. Every other caller is refused.
func (c *Client) OwnTask(ctx context.Context) (OwnTask, error) {
	return get[OwnTask](ctx, c, "/own-task", nil)
}
