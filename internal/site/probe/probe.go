// Package probe is the doctor's last check. It runs a small job at the caller's own site, confined as another
// site's job would be, and reports what the job could do.
//
// The job is a shell script that tries what confinement forbids and prints the results, which judge then reads.
// The package uses only the local API, so it tests the whole path from a submit to a worker.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"forage/api"
	"forage/internal/clock"
	"forage/job"
)

// script tries what confinement forbids, and what it must allow. Any account may list /run, so only confinement stops that.
const script = `can() { if ("$@") >/dev/null 2>&1; then echo yes; else echo no; fi; }
echo "host=$(uname -n)"
echo "kernel=$(uname -r)"
echo "user=$(id -un)"
echo "uid=$(id -u)"
echo "level=$FORAGE_CONFINEMENT"
echo "writes=$(can cp /bin/sh written)"
echo "runs=$(can sh -c 'mv written sh && ./sh -c :')"
echo "sees_outside=$(can ls /run)"
echo "reads_key=$(can dd if="$1" count=0)"
echo "no_new_privs=$(can grep '^NoNewPrivs:.1' /proc/self/status)"
echo "filter=$(can grep '^Seccomp:.2' /proc/self/status)"
`

// Options say where a probe runs, and how long it may take.
type Options struct {
	Kind     string
	Patience time.Duration
}

// Run submits the probe and judges it. The error is for a peer that cannot be asked.
func Run(ctx context.Context, client *api.Client, site *api.Examination, options Options) (api.Check, error) {
	sites, err := client.Sites(ctx, "")
	if err != nil {
		return api.Check{}, err
	}
	self := sites[slices.IndexFunc(sites, func(s api.Site) bool { return s.Self })]
	if self.Cores == 0 {
		return check(api.CheckSkipped, "the site has no cores", ""), nil
	}
	probe := submission(self.Name, site, options.Kind)
	if nodes, err := client.Nodes(ctx); err == nil && hasOnlyGPUs(nodes.Kinds, options.Kind) {
		probe.GPUs = 1
	}
	receipt, err := client.Submit(ctx, probe)
	if _, refused := errors.AsType[*api.Error](err); refused {
		return check(api.CheckFailed, "the site refused it: "+err.Error(),
			"compare its kinds of node, which `forage sites --json` lists, with config.toml"), nil
	} else if err != nil {
		return api.Check{}, err
	}
	// Cancelling a job that has ended does nothing.
	defer func() { _, _ = client.Cancel(context.WithoutCancel(ctx), receipt.ID) }()
	waitCtx, cancel := context.WithTimeout(ctx, options.Patience)
	defer cancel()
	waitCtx, giveUp := context.WithCancelCause(waitCtx)
	defer giveUp(nil)
	go watchForRefusal(waitCtx, client, receipt.ID, giveUp)
	ended, err := client.Wait(waitCtx, receipt.ID)
	switch refused, wasRefused := errors.AsType[refusal](context.Cause(waitCtx)); {
	case wasRefused:
		detail, fix, _ := strings.Cut(string(refused), "; ")
		return check(api.CheckFailed, "the node cannot take it: "+detail, fix), nil
	case errors.Is(err, context.DeadlineExceeded):
		return overdue(ctx, client, receipt, options.Patience)
	case err != nil:
		return api.Check{}, err
	case ended.State != job.Succeeded:
		return check(api.CheckFailed, fmt.Sprintf("it %s: %s", ended.State, ended.Reason),
			fmt.Sprintf("`forage show %s` has each attempt's error; nodes need /bin/sh and a scratch folder that tasks can write",
				ended.ID)), nil
	}
	var output strings.Builder
	if err := client.Log(ctx, api.LogRequest{Job: receipt.ID, Stream: job.Stdout}, &output); err != nil {
		return api.Check{}, err
	}
	return judge(output.String()), nil
}

// hasOnlyGPUs reports whether the batch nodes that guests may use, or those of one kind, all have GPUs.
func hasOnlyGPUs(kinds []api.OwnKind, name string) (all bool) {
	for _, kind := range kinds {
		if (name == "" || name == kind.Name) && slices.ContainsFunc(kind.Routes, func(r api.Route) bool { return r.Guests }) {
			if kind.GPUs == 0 {
				return false
			}
			all = true
		}
	}
	return all
}

// refusal is why the site's nodes take no confined task.
type refusal string

func (r refusal) Error() string { return string(r) }

// watchForRefusal ends the wait for a probe that the site will not start. A batch node's faults show only once the
// probe's own worker has examined it.
func watchForRefusal(ctx context.Context, client *api.Client, id job.ID, giveUp context.CancelCauseFunc) {
	final := []string{"cannot_confine", "batch_refused", "core_cap", "draining"}
	for clock.Sleep(ctx, 500*time.Millisecond) {
		if why, err := client.Why(ctx, id); err == nil && len(why.Sites) > 0 && slices.Contains(final, why.Sites[0].Code) {
			giveUp(refusal(why.Sites[0].Detail))
		}
	}
}

func check(result api.CheckResult, detail, fix string) api.Check {
	return api.Check{Name: "probe", Result: result, Detail: detail, Fix: fix}
}

// submission returns the probe's job. At a site with a batch system it must run on a batch node: of the given
// kind, or else of any.
func submission(self string, site *api.Examination, kind string) *api.Submission {
	spec := job.Spec{Name: "forage-doctor", Command: []string{"/bin/sh", "-c", script, "probe", site.KeyFile}, Sites: []string{self}}
	spec.Time, spec.Memory, spec.Confined = time.Minute, 64<<20, true
	kinds := slices.Clone(site.BatchKinds)
	if kind != "" {
		kinds = []string{kind}
	}
	for i := range kinds {
		kinds[i] = "kind == " + strconv.Quote(kinds[i])
	}
	spec.Require = strings.Join(kinds, " || ")
	return &api.Submission{Spec: spec}
}

// overdue reports a probe that did not end in time. It includes why the job waits, so the admin can tell a busy
// site from one whose workers fail.
func overdue(ctx context.Context, client *api.Client, receipt api.Receipt, patience time.Duration) (api.Check, error) {
	why, err := client.Why(ctx, receipt.ID)
	if err != nil {
		return api.Check{}, err
	}
	detail := "it had not ended after " + job.FormatDuration(patience)
	if len(why.Sites) > 0 {
		detail += ": " + why.Sites[0].Status + ", " + why.Sites[0].Detail
	}
	const fix = "if the site is only busy or drained, try later or with a longer --timeout. " +
		"Otherwise see that nodes can run batch.program and reach workers.address, and read the peer's log"
	return check(api.CheckFailed, strings.Join(append([]string{detail}, receipt.Warnings...), "; "), fix), nil
}

// judge turns the output of the script into a check. The worst finding decides.
func judge(output string) api.Check {
	found := map[string]string{}
	for line := range strings.Lines(output) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		found[name] = value
	}
	ran := fmt.Sprintf("it ran on %s (Linux %s) as %s", found["host"], found["kernel"], found["user"])
	const enable = "enable user namespaces or Landlock on that machine"
	// A worker that is older than the levels has only Landlock.
	held := cmp.Or(strings.ReplaceAll(strings.ReplaceAll(found["level"], "landlock", "Landlock"), "+", ", "), "Landlock")
	switch {
	case found["writes"] != "yes" || found["runs"] != "yes":
		return check(api.CheckFailed, ran+", and could not write and run a program in its directory",
			"set machine.scratch or batch.scratch to a folder that has room and is not mounted noexec")
	case found["uid"] == "0" || found["reads_key"] != "no":
		return check(api.CheckFailed, ran+", and could read the site's key or act as root",
			enable+", or give lending.account an account of its own")
	case found["sees_outside"] != "no":
		return check(api.CheckWarned, ran+", and could look outside its directory",
			enable+", and leave / out of confinement.readable")
	case found["no_new_privs"] != "yes" || found["filter"] != "yes":
		return check(api.CheckWarned, ran+", held by "+held+" but with no filter of system calls",
			"use a kernel with seccomp, on amd64, arm64 or riscv64")
	}
	return check(api.CheckPassed, ran+", held by "+held+" and seccomp; it could not read the site's key", "")
}
