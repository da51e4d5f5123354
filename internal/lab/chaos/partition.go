package chaos

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"forage/internal/clock"
	"forage/internal/lab/netns"
	"forage/job"
)

func (r *run) partition(ctx context.Context) {
	if err := r.split(ctx); err != nil {
		r.abort(fmt.Errorf("in a partition: %w", err))
	}
}

// split separates two halves until the peers have given up their connections, has each half work
// alone, and measures how soon after healing they work together.
func (r *run) split(ctx context.Context) error {
	var halves [2][]int
	for site := range r.Sites {
		halves[site%2] = append(halves[site%2], site)
	}
	began := time.Now()
	heal, err := r.network.Cut(ctx, halves[0], halves[1], true)
	if err = errors.Join(err, r.ledger.note("partition")); err != nil {
		return err
	}
	if !await(ctx, patience, func() bool { return !r.connected(halves[0], halves[1]) && !r.connected(halves[1], halves[0]) }) {
		return fmt.Errorf("connections between the halves are still open after %v", patience)
	}
	if err := r.probe(ctx, func(home, lender int) bool { return home%2 == lender%2 }); err != nil {
		return fmt.Errorf("the halves do not work apart: %w", err)
	}
	clock.Sleep(ctx, r.Apart)
	healed := time.Now()
	if err := errors.Join(heal(ctx), r.ledger.note("healed: partition")); err != nil {
		return err
	}
	// The sites must meet unprompted, before a probe makes one of them dial.
	if err := r.net.AwaitAllKnown(ctx); err != nil {
		return err
	}
	if err := r.probe(ctx, func(home, lender int) bool { return home%2 != lender%2 }); err != nil {
		return fmt.Errorf("the halves have not found each other again: %w", err)
	}
	r.report.Partitions = append(r.report.Partitions,
		Partition{Seconds: healed.Sub(began).Seconds(), RejoinSeconds: time.Since(healed).Seconds()})
	return nil
}

// connected asks the kernel whether any of some sites has an open connection to any of the others.
func (r *run) connected(sites, others []int) bool {
	const established = "01"
	return slices.ContainsFunc(sites, func(site int) bool {
		table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", r.net.Sites[site].PID))
		for line := range strings.Lines(string(table)) {
			fields := strings.Fields(line)
			isRemoteEnd := func(other int) bool { return strings.HasPrefix(fields[2], kernelAddress(other)+":") }
			if len(fields) > 3 && fields[3] == established && slices.ContainsFunc(others, isRemoteEnd) {
				return true
			}
		}
		return false
	})
}

// kernelAddress writes a site's address as /proc/net/tcp does.
func kernelAddress(site int) string {
	return fmt.Sprintf("%08X", binary.NativeEndian.Uint32(netip.MustParseAddr(netns.Address(site)).AsSlice()))
}

// probe runs a job for each chosen pair of home and lender. Its priority puts it before the backlog.
func (r *run) probe(ctx context.Context, chosen func(home, lender int) bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var probes errgroup.Group
	for home, from := range r.net.Sites {
		for lender, to := range r.net.Sites {
			if !chosen(home, lender) {
				continue
			}
			o := &order{home: home, origin: home, spec: r.spec("probe", 0, 0)}
			o.spec.Sites, o.spec.Priority = []string{to.Name}, 1
			probes.Go(func() error {
				if r.follow(ctx, o) != job.Succeeded {
					return fmt.Errorf("a job from %s has not succeeded at %s in %v", from.Name, to.Name, patience)
				}
				return nil
			})
		}
	}
	return probes.Wait()
}
