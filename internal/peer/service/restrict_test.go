package service

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"forage/api"
	"forage/job"
)

// A foreign task may submit jobs, and its lender can put any words in its mouth. So for each field of a job somebody
// has to decide what such a task may set it to. This test fails for a new field until that decision is written down.
func TestEveryFieldOfAJobIsRestrictedOrKnownToBeHarmless(t *testing.T) {
	parent := job.Spec{Sites: []string{"north"}, Priority: 1, AllowData: []string{"genome-*"}}
	// Each of these asks for too much, and must be either refused or changed.
	tooMuch := map[string]job.Spec{
		"Sites":        {Sites: []string{"north", "south"}},
		"Priority":     {Priority: 2},
		"Folder":       {Folder: "/home/ada"},
		"Destinations": {Destinations: []job.Destination{{URL: "s3://bucket/anywhere"}}},
		"Route":        {Route: job.Route{Account: "physics"}},
		"InPlace":      {InPlace: true},
		"Notify":       {Notify: &job.Notify{Email: "stranger@example.org"}},
		"Parent":       {Parent: "another"},
		"AllowData":    {AllowData: []string{"*"}},
		"Reach":        {Launch: job.Launch{Reach: []uint16{22}}},
		"Reservation":  {Reservation: "another"},
		"KeptFor":      {KeptFor: "north"},
		"Confined":     {Launch: job.Launch{Confined: false}},
		"Mounts":       {World: job.World{Mounts: []job.Mount{{Path: "/home/ada"}}}},
	}
	// What these name is looked up with the caller's rights, in resolve.go.
	resolved := []string{"Inputs", "After", "AfterAny", "AfterFailure"}
	// These say only what runs and what it needs. The job is confined, and each lender's policy bounds its needs.
	harmless := []string{
		"Warnings", "InParentsFolder", "Secrets", "Sealed", "Comment", "WholeNode", "AllMemory",
		"NoRerunInPlace", "TimeSignal", "AppendLogs", "FillsRetry", "FinalExitCode", "Pauses",
		"Terminal", "Hold", "BeginAt", "MaxMemory", "RefreshedAt", "Together", "Port", "Seniority",
		"Name", "Command", "Env", "Cores", "Memory", "Disk", "GPUs", "Nodes", "Time", "Array", "Outputs", "Require", "Rank", "NoRerun",
		"NTasks", "Table", "AtOnce", "Retries", "Checkpoint", "OutputBytes", "LeaveOver", "CopiedAt", "GPUType", "GPUMemory",
		"Stdin", "Stdout", "Stderr", "WorkDir", "Dialect", "Programs", "Prologue", "Image", "Fed", "ReturnChanged",
		// These only lay out the job's own jail. The home replaces the Offer, and the Origin has a test of its own.
		"Symlinks", "HomeFolder", "Startup", "HomeEnv", "System", "SystemNeeds", "StartsContainers", "Offer", "Origin",
	}
	caller := Caller{user: "ada", task: &taskCaller{job: "parent", spec: &parent, foreign: true}}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[job.Spec]()) {
		asked, restricted := tooMuch[field.Name]
		if !restricted {
			if !field.Anonymous && !slices.Contains(resolved, field.Name) && !slices.Contains(harmless, field.Name) {
				t.Errorf("decide what a foreign task may set %s to, and list it in this test", field.Name)
			}
			continue
		}
		granted := asked
		err := caller.restrict(&granted)
		value := func(spec job.Spec) any { return reflect.ValueOf(spec).FieldByIndex(field.Index).Interface() }
		if codeOf(err) != api.CodeNotForTasks && reflect.DeepEqual(value(asked), value(granted)) {
			t.Errorf("a foreign task may set %s to %v (%v)", field.Name, value(asked), err)
		}
	}
}

func TestAForeignTasksJobInheritsWhatItLeavesOut(t *testing.T) {
	parent := job.Spec{Sites: []string{"north"}, AllowData: []string{"genome-*"}}
	caller := Caller{user: "ada", task: &taskCaller{job: "parent", spec: &parent, foreign: true}}
	want := job.Spec{Sites: parent.Sites, AllowData: parent.AllowData, Parent: "parent", Launch: job.Launch{Confined: true}}
	var spec job.Spec
	if err := caller.restrict(&spec); err != nil || !reflect.DeepEqual(spec, want) {
		t.Errorf("got %+v, %v", spec, err)
	}
	if err := caller.restrict(&job.Spec{AllowData: []string{"genome-1"}}); err != nil {
		t.Errorf("a name that the parent's pattern covers: %v", err)
	}
}

func TestAUserCannotClaimAParent(t *testing.T) {
	spec := job.Spec{Parent: "another", Folder: "/home/ada"}
	if err := (Caller{user: "ada"}).restrict(&spec); err != nil || spec.Parent != "" || spec.Folder == "" {
		t.Errorf("got %+v, %v", spec, err)
	}
}

func TestAForeignTaskPassesOnNoMoreOfItsMountsThanItHas(t *testing.T) {
	var parent job.Spec
	parent.Mounts = []job.Mount{
		{Path: "/ro"},
		{Path: "/rw", Writable: true},
		{Path: "/rw/kept/inner"},
		{Path: "/north", Sites: []string{"north"}},
		{Path: "/conda", Omit: []string{"envs"}},
		{Path: "/copied", Copy: "cid"},
		{Path: "/study"},
		{Path: "/study/patients", Sites: []string{"north"}},
	}
	caller := Caller{user: "ada", task: &taskCaller{job: "parent", spec: &parent, foreign: true}}
	for asked, allowed := range map[string]bool{
		"/ro": true, "/ro/part": true, "/rw/part:rw": true, "/conda": true,
		"/ro:rw": false, "/rw/kept:rw": false, "/north": false, "/conda/envs": false, "/copied": false, "/road": false,
		"/study": false, "/study/code": true,
	} {
		var spec job.Spec
		path, writable := strings.CutSuffix(asked, ":rw")
		spec.Mounts = []job.Mount{{Path: path, Writable: writable}}
		spec.Origin = &job.Origin{Folder: "/home/ada", InPlaceAtHome: true, Linked: []string{"link"}}
		err := caller.restrict(&spec)
		if (err == nil) != allowed || spec.Origin.InPlaceAtHome || spec.Origin.Linked != nil ||
			path == "/conda" && spec.Mounts[0].Omit == nil {
			t.Errorf("%s gives %+v, %v", asked, spec.World, err)
		}
	}
}
