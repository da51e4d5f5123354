package service

import (
	"testing"

	"forage/api"
	"forage/job"
)

func TestAForeignTaskThatPausesHasResultsDeliveredOnlyToItsOwnFolder(t *testing.T) {
	parent := job.Spec{Folder: "/home/ada/run", Repeats: job.Repeats{Pauses: true}}
	parent.Origin = &job.Origin{Folder: parent.Folder}
	parent.Mounts = []job.Mount{{Path: parent.Folder, Kind: job.FolderMount, Writable: true}}
	caller := Caller{user: "ada", task: &taskCaller{job: "parent", spec: &parent, foreign: true}}
	spec := job.Spec{Folder: parent.Folder, CopiedAt: 1}
	if err := caller.restrict(&spec); err != nil || spec.Folder != parent.Folder || spec.CopiedAt != 0 || !spec.Confined {
		t.Errorf("got %+v, %v", spec, err)
	}
	for _, refused := range []job.Spec{
		{Folder: "/home/ada"}, {Folder: "/home/ada/run/.git"}, {Folder: parent.Folder, InPlace: true},
	} {
		if err := caller.restrict(&refused); codeOf(err) != api.CodeNotForTasks {
			t.Errorf("%s: got %v", refused.Folder, err)
		}
	}
	parent.Mounts = nil
	if err := caller.restrict(&spec); err != nil || spec.Folder != "" {
		t.Errorf("a task with only a copy of the folder got %q, %v", spec.Folder, err)
	}
}
