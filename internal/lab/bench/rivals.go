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

// The rivals get fewer jobs than Forage: 5,000 would take them a quarter of an hour.
const (
	slots      = 8
	noOps      = 5000
	rivalNoOps = 200
	rivalRuns  = 11
)

func xargs(ctx context.Context, jobs int) error {
	command := exec.CommandContext(ctx, "xargs", "-P", strconv.Itoa(slots), "-n1", "true")
	command.Stdin = strings.NewReader(strings.Repeat("x\n", jobs))
	return command.Run()
}

// flocking measures jobs that flock from one HTCondor pool to another. The first pool starts nothing itself, as if
// it were full.
func (r *run) flocking(ctx context.Context) (err error) {
	lender, err := batchrig.HTCondor(batchrig.Options{Cores: slots, Tuned: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lender.Stop()) }()
	flockOnly := []string{"START = false", "FLOCK_TO = " + lender.Address()}
	home, err := batchrig.HTCondor(batchrig.Options{Cores: 1, Tuned: true, Config: flockOnly})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, home.Stop()) }()
	const script = `set -e; rm -f log
		printf 'executable = /bin/true\ntransfer_executable = false\nshould_transfer_files = yes\n%s\nlog = log\nqueue %s\n' \
			'request_memory = 64' "$1" | condor_submit -terse -
		condor_wait -wait 600 log
		test "$(grep -c 'Normal termination (return value 0)' log)" = "$1"`
	return r.measureRival(ctx, "flocking", "tuned HTCondor flocking", home, script)
}

func (r *run) slurm(ctx context.Context) (err error) {
	c, err := batchrig.Slurm(batchrig.Options{Cores: slots, Tuned: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop()) }()
	// The script polls squeue, because sbatch --wait looks only every few seconds.
	const script = `set -e; rm -f ran.*
		id=$(sbatch --parsable --array "1-$1" --mem 64 --output 'ran.%a' --wrap true)
		while [ -n "$(squeue -h -j "$id")" ]; do sleep 0.05; done
		test "$(ls ran.* | wc -l)" = "$1"`
	return r.measureRival(ctx, "slurm", "tuned Slurm, on its own cluster", c, script)
}

// measureRival measures a batch system's latency and rate. The script runs as many no-op jobs as its argument says,
// and checks that they ran.
func (r *run) measureRival(ctx context.Context, name, title string, c *batchrig.Cluster, script string) error {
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
	if err := submit(1)(); err != nil { // The first job is not timed, because it waits for the daemons to meet.
		return err
	}
	one, err := repeat(r.scaled(rivalRuns), submit(1))
	if err != nil {
		return err
	}
	jobs := r.scaled(rivalNoOps)
	many, err := repeat(1, submit(jobs))
	if err != nil {
		return err
	}
	r.add(Figure{
		Name: name + "_latency", Measure: fmt.Sprintf("%s: one job, median of %d", title, len(one)),
		Value: one.median(), Unit: "ms",
	})
	r.add(Figure{
		Name: name + "_rate", Measure: fmt.Sprintf("%s: %d no-op jobs on 8 slots", title, jobs),
		Value: many.perSecond(jobs), Unit: "jobs/s",
	})
	return nil
}
