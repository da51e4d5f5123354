package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"forage/internal/lab/batchrig"
)

// The peers get fewer jobs than Forage: 5,000 would take them a quarter of an hour.
const (
	slots     = 8
	noOps     = 5000
	peerNoOps = 200
	peerRuns  = 11
)

func xargs(ctx context.Context, jobs int) error {
	command := exec.CommandContext(ctx, "xargs", "-P", strconv.Itoa(slots), "-n1", "true")
	command.Stdin = strings.NewReader(strings.Repeat("x\n", jobs))
	return command.Run()
}

// flocking submits to a pool that starts nothing itself, as a full one would not.
func (r *run) flocking(ctx context.Context) (err error) {
	lender, err := batchrig.HTCondor(batchrig.Options{Cores: slots, Tuned: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lender.Stop()) }()
	home, err := batchrig.HTCondor(batchrig.Options{Cores: 1, Tuned: true, Config: []string{"START = false", "FLOCK_TO = " + lender.Address()}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, home.Stop()) }()
	const script = `set -e; rm -f log
		printf 'executable = /bin/true\ntransfer_executable = false\nshould_transfer_files = yes\nrequest_memory = 64\nlog = log\nqueue %s\n' "$1" |
			condor_submit -terse -
		condor_wait -wait 600 log
		test "$(grep -c 'Normal termination (return value 0)' log)" = "$1"`
	return r.measurePeer(ctx, "flocking", "tuned HTCondor flocking", home, script)
}

func (r *run) slurm(ctx context.Context) (err error) {
	c, err := batchrig.Slurm(batchrig.Options{Cores: slots, Tuned: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop()) }()
	// sbatch --wait looks only every few seconds.
	const script = `set -e; rm -f ran.*
		id=$(sbatch --parsable --array "1-$1" --mem 64 --output 'ran.%a' --wrap true)
		while [ -n "$(squeue -h -j "$id")" ]; do sleep 0.05; done
		test "$(ls ran.* | wc -l)" = "$1"`
	return r.measurePeer(ctx, "slurm", "tuned Slurm, on its own cluster", c, script)
}

// measurePeer takes a script that runs so many no-op jobs as its argument says, and checks that they ran.
func (r *run) measurePeer(ctx context.Context, name, title string, c *batchrig.Cluster, script string) error {
	dir := filepath.Join(c.Dir, "work")
	if err := errors.Join(os.Mkdir(dir, 0o700), os.Chmod(dir, 0o777)); err != nil {
		return err
	}
	submit := func(jobs int) func() error {
		return func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			command := c.Command(c.Account, "sh", "-c", script, "sh", strconv.Itoa(jobs))
			command.Dir = dir
			return execute(command)
		}
	}
	if err := submit(1)(); err != nil { // the first has to wait for the daemons to meet
		return err
	}
	one, err := repeat(r.scaled(peerRuns), submit(1))
	if err != nil {
		return err
	}
	jobs := r.scaled(peerNoOps)
	many, err := repeat(1, submit(jobs))
	if err != nil {
		return err
	}
	r.add(Figure{Name: name + "_latency", Measure: fmt.Sprintf("%s: one job, median of %d", title, len(one)), Value: one.median(), Unit: "ms"})
	r.add(Figure{Name: name + "_rate", Measure: fmt.Sprintf("%s: %d no-op jobs on 8 slots", title, jobs), Value: many.perSecond(jobs), Unit: "jobs/s"})
	return nil
}
