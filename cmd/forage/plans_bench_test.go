package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"forage/api"
	"forage/internal/lab/slowlink"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/tests/e2e/peers"
	"forage/job"
	"forage/testnet"
)

// startTimes runs a job whose tasks print the time, and returns those times in order.
func startTimes(b *testing.B, net *testnet.Net, tasks int, flags ...string) (times []time.Time) {
	array := []string{"submit", "--array", "1-" + strconv.Itoa(tasks)}
	id := strings.TrimSpace(forage(b, net, slices.Concat(array, flags, []string{"--", "date", "+%s%N"})...))
	forage(b, net, "wait", id)
	for task := range tasks {
		nanoseconds, err := strconv.ParseInt(strings.TrimSpace(forage(b, net, "logs", id, "--task", strconv.Itoa(task+1))), 10, 64)
		meshtest.Must(b, err)
		times = append(times, time.Unix(0, nanoseconds))
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

// From a reservation's time to the start of its last task, at a lender that a third site floods with short tasks. The
// reservation is so far off that they start by their time limit, and then gamble up to its beginning.
func BenchmarkReservedStartOnAFloodedLender(b *testing.B) {
	const cores, lasts = 4, 5 * time.Second
	net := peers.Up(b, testnet.Plan{Name: "home"}, testnet.Plan{Name: "flooder"},
		testnet.Plan{Name: "lender", Cores: cores, MaxReservation: lasts})
	flooder := net.Sites[1].Client
	var delays []time.Duration
	for b.Loop() {
		made, err := net.Sites[0].Client.Reserve(b.Context(),
			&api.ReservationRequest{Cores: cores, At: time.Now().Add(90 * time.Second), Seconds: lasts.Seconds()})
		meshtest.Must(b, err)
		flood := &api.Submission{Spec: job.Spec{Command: []string{"sleep", "0.2"}}}
		flood.Time, flood.Array = time.Second, job.Array{{First: 1, Last: 100_000, Step: 1}}
		receipt, err := flooder.Submit(b.Context(), flood)
		meshtest.Must(b, err)
		delays = append(delays, startTimes(b, net, cores, "--reservation", string(made.ID), "--time", "2s")[cores-1].Sub(made.BeginsAt))
		flooded, err := flooder.Cancel(b.Context(), receipt.ID)
		if err != nil || flooded.Tasks.Succeeded == 0 {
			b.Fatalf("the flood has done %+v: %v", flooded.Tasks, err)
		}
	}
	reportTimes(b, delays)
}

// From the first start to the last, of a gang of 16 at four sites that are each 50 ms of round trip from its home.
func BenchmarkGangStart(b *testing.B) {
	const sites, cores = 4, 4
	link, err := slowlink.Listen(50 * time.Millisecond)
	meshtest.Must(b, err)
	b.Cleanup(func() { _ = link.Close() })
	net := peers.Up(b, testnet.Plan{Name: "home", Announce: link.Addr().String()})
	go link.Forward(net.Sites[0].Listen)
	for i := range sites {
		_, err = net.Add(b.Context(), testnet.Plan{Name: fmt.Sprint("lender", i), Cores: cores, NoListen: true})
		meshtest.Must(b, err)
	}
	meshtest.Must(b, net.AwaitAllKnown(b.Context()))
	for _, flags := range [][]string{{"--together"}, {"--together", "--port=7000"}} {
		b.Run(strings.Join(flags, ""), func(b *testing.B) {
			var spreads []time.Duration
			for b.Loop() {
				times := startTimes(b, net, sites*cores, flags...)
				spreads = append(spreads, times[len(times)-1].Sub(times[0]))
			}
			reportTimes(b, spreads)
		})
	}
}
