package chaos

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"forage/api"
	"forage/internal/clock"
	"forage/job"
	"forage/testnet"
)

// audit gathers the state of the federation once it has healed, and puts the verdict in the report.
func (r *run) audit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*patience)
	defer cancel()
	if err := r.adoptUnanswered(ctx); err != nil {
		return err
	}
	var remains []string
	await(ctx, patience, func() bool {
		remains = r.leftovers(ctx)
		return len(remains) == 0 || !clock.Sleep(ctx, 200*time.Millisecond)
	})
	var looks errgroup.Group
	looks.SetLimit(8)
	for _, a := range r.records {
		looks.Go(func() error {
			if r.look(ctx, a) == "" {
				a.seen = append(a.seen, api.Details{}) // The job's home does not know it any more.
			}
			return ctx.Err()
		})
	}
	if err := looks.Wait(); err != nil {
		return fmt.Errorf("the homes have stopped answering: %w", err)
	}
	entries, err := r.ledger.all()
	if err != nil {
		return err
	}
	var names []string
	for _, site := range r.net.Sites {
		names = append(names, site.Name)
	}
	reservations, err := r.steadyReservations(ctx)
	if err != nil {
		return err
	}
	history := replay(names, r.records, reservations, entries, r.report)
	for _, what := range remains {
		history.LeftBehind(what)
	}
	if err := history.Verdict(); err != nil {
		r.report.Broken = strings.Split(err.Error(), "\n")
	}
	r.report.Broken = append(r.report.Broken, r.crashes()...)
	if why := r.report.tooLittle(); why != "" {
		r.report.Broken = append(r.report.Broken, why)
	}
	return nil
}

// adoptUnanswered finds the jobs that a peer stored just before it died. Their IDs never reached a user, but they
// run, and the same promises apply to them.
func (r *run) adoptUnanswered(ctx context.Context) error {
	known := map[job.ID]*jobRecord{}
	for _, a := range r.records {
		known[a.id] = a
	}
	for home, site := range r.net.Sites {
		for filter := (api.Filter{Limit: 1000}); ; {
			page, err := site.Client.Jobs(ctx, filter)
			if err != nil {
				return fmt.Errorf("cannot list the jobs of %s: %w", site.Name, err)
			}
			if len(page) == 0 {
				break
			}
			filter.Before = page[len(page)-1].ID
			for _, j := range page {
				if a := known[j.ID]; a != nil {
					if j.Home == "" {
						a.storedAt = append(a.storedAt, site.Name)
					}
					continue
				}
				details, err := site.Client.Details(ctx, j.ID, 0)
				if err != nil {
					return fmt.Errorf("%s lists the job %s, but cannot show it: %w", site.Name, j.ID, err)
				}
				// It may be one of those that sleep until they are cancelled.
				r.cancel(ctx, r.accepted(j.ID, &order{home: home, origin: home, spec: details.Spec}))
			}
		}
	}
	return nil
}

// leftovers lists what should be gone once every job has ended.
func (r *run) leftovers(ctx context.Context) (remains []string) {
	for _, site := range r.net.Sites {
		remains = append(remains, leftoversAt(ctx, site)...)
	}
	for _, dir := range r.scratch {
		if _, err := os.Lstat(dir); err == nil {
			remains = append(remains, "the folder of a killed worker, "+dir)
		}
	}
	for _, pid := range processesWith("LEDGER=" + r.ledger.path()) {
		remains = append(remains, fmt.Sprintf("process %d of a task", pid))
	}
	return remains
}

func leftoversAt(ctx context.Context, site *testnet.Site) (remains []string) {
	sites, err := site.Client.Sites(ctx, "")
	if err != nil {
		return []string{fmt.Sprintf("whatever %s holds, since it does not answer: %v", site.Name, err)}
	}
	if !slices.ContainsFunc(sites, func(s api.Site) bool { return s.Idle }) {
		remains = append(remains, "a ticket, offer, attempt or loan at "+site.Name)
	}
	for i, worker := range workers(site) {
		if i > 0 || !lives(worker) {
			remains = append(remains, fmt.Sprintf("worker %d at %s, which is dead or one too many", worker.PID, site.Name))
		}
		entries, _ := os.ReadDir(worker.Scratch)
		for _, entry := range entries {
			if entry.Name() != "tools" { // The tools folder is the worker's own.
				remains = append(remains, "a task's directory, "+filepath.Join(worker.Scratch, entry.Name()))
			}
		}
	}
	return remains
}

// processesWith finds processes by entries of their environment, which children inherit.
func processesWith(variables ...string) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		environ, _ := os.ReadFile(path)
		lacks := func(variable string) bool { return !bytes.Contains(environ, []byte(variable+"\x00")) }
		if pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path))); err == nil && !slices.ContainsFunc(variables, lacks) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// crashes looks in the peers' logs for panics and errors, which a restart would otherwise hide.
func (r *run) crashes() (found []string) {
	for _, site := range r.net.Sites {
		log, _ := os.ReadFile(site.Log)
		for _, sign := range []string{"panic:", "fatal error:", "DATA RACE", "level=ERROR"} {
			if bytes.Contains(log, []byte(sign)) {
				found = append(found, fmt.Sprintf("%s has a line with %q", site.Log, sign))
			}
		}
	}
	return found
}
