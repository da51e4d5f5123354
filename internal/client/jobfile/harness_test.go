package jobfile

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"forage/api"
	"forage/internal/client/jobfile/draft"
	"forage/internal/mount"
	"forage/job"
)

// fixtures are the files in the folder of every test case.
var fixtures = map[string]string{
	"run.sh": "#!/bin/sh\n", "a.txt": "a", "b c.txt": "b", "data/1.in": "1", "data/2.in": "2", "run0/in": "0", "run1/in": "1",
	"box.sif": "image",
}

// keepOnly unsets all variables but some until the test ends, since a script takes its submitter's along.
func keepOnly(t testing.TB, names ...string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); !slices.Contains(names, name) {
			t.Setenv(name, "")
			_ = os.Unsetenv(name)
		}
	}
}

// enter changes to a new folder that has the fixtures and more, and gives the test a plain PATH.
func enter(t testing.TB, more map[string]string) {
	t.Chdir(t.TempDir())
	t.Setenv("PATH", "/usr/bin:/bin")
	for _, files := range [...]map[string]string{fixtures, more} {
		for name, text := range files {
			_ = os.MkdirAll(filepath.Dir(name), 0o755)
			if err := os.WriteFile(name, []byte(text), 0o755); err != nil {
				t.Fatal(err)
			}
		}
	}
}

// build reads a text as the file "job", in a federation where one site advertises /shared.
func build(text string) (*draft.Plan, *api.Submission, error) {
	plan, err := draft.NewPlan()
	if err != nil {
		return nil, nil, err
	}
	file, err := draft.Decode("job", []byte(text))
	if err == nil {
		err = Read(plan, file, "")
	}
	if err != nil {
		return plan, nil, err
	}
	builder := Builder{
		Sites: func() ([]api.Site, error) {
			kind := api.Kind{Attributes: map[string]json.RawMessage{"paths": []byte(`["/shared"]`)}}
			return []api.Site{{Kinds: []api.Kind{kind}}}, nil
		},
		Earlier:  func(job.ID) (api.Details, error) { return api.Details{}, api.ErrUnreachable },
		HomeSees: func(string) bool { return true },
	}
	submission, err := builder.Build(context.Background(), plan)
	return plan, submission, err
}

// facts describes a submission in lines of KEY=VALUE, as its last task sees it. The lines of a step begin with its
// name and a colon.
func facts(plan *draft.Plan, submission *api.Submission) []string {
	all := []string{"format=" + plan.Format}
	names := map[job.ID]string{}
	for _, step := range submission.Steps {
		names[step.ID] = step.Name
	}
	describe := func(prefix string, spec job.Spec) {
		last := spec.Array.Index(spec.Array.Count() - 1)
		task := spec.Task(last)
		var inputs, mounts, after, urls, to []string
		for _, destination := range spec.Destinations {
			to = append(to, spec.Fill(destination.Path+">"+destination.URL, last))
		}
		for _, input := range spec.Inputs {
			if input.URL != "" {
				urls = append(urls, spec.Fill(input.Path+"<"+input.URL, last))
			}
			if input.Path != mount.ManifestPath {
				inputs = append(inputs, strings.TrimSuffix(spec.Fill(input.Path, last)+"<"+names[input.From], "<"))
			}
		}
		for _, m := range spec.Mounts {
			mounts = append(mounts, strings.Replace(draft.FormatMount(&m), os.Getenv("HOME"), "~", 1))
		}
		for _, id := range spec.Awaits() {
			after = append(after, map[bool]string{true: string(id), false: names[id]}[names[id] == ""])
		}
		slices.Sort(after)
		for key, value := range map[string]any{
			"name": spec.Name, "command": strings.Join(task.Command, "|"), "env": strings.Join(task.Env, "|"),
			"cores": spec.Cores, "nodes": spec.Nodes, "ntasks": spec.NTasks,
			"gpus": spec.GPUs, "memory": job.Size{Bytes: spec.Memory}, "disk": job.Size{Bytes: spec.Disk},
			"gpu_type": spec.GPUType, "gpu_memory": job.Size{Bytes: spec.GPUMemory}, "route": spec.Route,
			"time": job.FormatDuration(spec.Time), "array": spec.Array, "at_once": spec.AtOnce,
			"rows": spec.Table != nil, "inputs": strings.Join(inputs, "|"), "outputs": strings.Join(task.Outputs, "|"),
			"stdin": task.Stdin, "stdout": task.Stdout, "stderr": task.Stderr,
			"work_dir": task.WorkDir, "changed": spec.ReturnChanged, "in_place": spec.InPlace,
			"folder": strings.Replace(spec.Folder, plan.Folder, ".", 1), "require": spec.Require, "rank": spec.Rank,
			"all_memory": spec.AllMemory, "whole_node": spec.WholeNode, "time_signal": spec.TimeSignal,
			"image": spec.Image, "programs": spec.Programs, "after": strings.Join(after, "|"),
			"after_any": spec.AfterAny, "after_failure": spec.AfterFailure, "hold": spec.Hold, "begin": spec.BeginAt,
			"notify": spec.Notify, "retries": spec.Retries, "priority": spec.Priority,
			"mounts": strings.Join(mounts, "|"), "needs": spec.NeededCapabilities(),
			"pauses": spec.Pauses, "fills_retry": spec.FillsRetry, "final_exit": spec.FinalExitCode, "whole": spec.WholeNode,
			"signal": spec.TimeSignal, "max_memory": job.Size{Bytes: spec.MaxMemory},
			"urls": strings.Join(urls, "|"), "to": strings.Join(to, "|"),
			"no_rerun": spec.NoRerun, "checkpoint": spec.Checkpoint,
		} {
			all = append(all, fmt.Sprintf("%s%s=%v", prefix, key, value))
		}
	}
	describe("", submission.Spec)
	for _, step := range submission.Steps {
		describe(step.Name+":", step.Spec)
	}
	slices.Sort(all)
	return all
}

// reading is a test case: the text of a job file, and what reading it must give. Each entry of want is one of these:
//   - a line of facts;
//   - "warn=" and a pattern that some warning must match;
//   - "warn=" alone, if there must be no warning;
//   - "error=" and a pattern that the error must match.
type reading struct {
	text string
	want []string
}

func is(text string, want ...string) reading { return reading{text, want} }

// check builds each reading in a folder with the fixtures and more, and compares the result with what it wants.
func check(t *testing.T, more map[string]string, readings ...reading) {
	t.Helper()
	enter(t, more)
	for _, r := range readings {
		plan, submission, err := build(r.text)
		if pattern, fails := strings.CutPrefix(r.want[0], "error="); fails || err != nil {
			if !fails || err == nil || !regexp.MustCompile(pattern).MatchString(err.Error()) {
				t.Errorf("%s\n=> error %v, want %s", r.text, err, r.want[0])
			}
			continue
		}
		got := facts(plan, submission)
		for _, want := range r.want {
			key, value, _ := strings.Cut(want, "=")
			if key == "warn" {
				if slices.ContainsFunc(plan.Warnings, regexp.MustCompile(value).MatchString) == (value == "") {
					t.Errorf("%s\n=> warnings %q, want %q", r.text, plan.Warnings, value)
				}
			} else if !slices.Contains(got, want) {
				sameKey := slices.DeleteFunc(slices.Clone(got), func(fact string) bool { return !strings.HasPrefix(fact, key+"=") })
				t.Errorf("%s\n=> %q, want %s", r.text, sameKey, want)
			}
		}
	}
}
