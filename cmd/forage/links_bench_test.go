package main

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"forage/internal/lab/netns"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/tests/e2e"
	"forage/internal/tests/e2e/peers"
	"forage/job"
	"forage/testnet"
)

// Sixteen results come home over 256 kbit/s with 2% loss each way, while one small job after another runs beside them.
func BenchmarkResultsOverASlowLink(b *testing.B) {
	const bitsPerSecond, lossPercent, tasks, bytesEach = 256_000, 2, 16, 600_000
	const needed = tasks * bytesEach * 8 * time.Second / bitsPerSecond
	needNamespaces(b)
	e2e.Need(b, "tc")
	writing := func(bytes int) []string {
		return []string{"--output", "o", "--", "sh", "-c", "head -c " + strconv.Itoa(bytes) + " /dev/urandom >o"}
	}
	for b.Loop() {
		network, err := netns.New(b.Context(), 2)
		meshtest.Must(b, err)
		b.Cleanup(network.Close)
		net := peers.Up(b,
			testnet.Plan{Name: "home", Prefix: network.Prefix(0), Host: netns.Address(0)},
			testnet.Plan{Name: "lender", Cores: tasks + 1, Prefix: network.Prefix(1), Host: netns.Address(1)})
		for site := range net.Sites {
			if err := network.Slow(b.Context(), site, bitsPerSecond, lossPercent); err != nil {
				e2e.Lacking(b, "cannot slow a link: "+err.Error())
			}
		}
		submit := func(args ...string) string {
			return strings.TrimSpace(forage(b, net, append([]string{"submit"}, args...)...))
		}
		began := time.Now()
		large := submit(append([]string{"--array", "1-" + strconv.Itoa(tasks)}, writing(bytesEach)...)...)
		ended := func(id string) bool {
			j, err := net.Sites[0].Client.Job(b.Context(), job.ID(id))
			meshtest.Must(b, err)
			if time.Since(began) > 3*needed || j.State.Ended() && j.State != job.Succeeded {
				b.Fatalf("after %s, job %s is in the state %v", time.Since(began), id, j.State)
			}
			return j.State.Ended()
		}
		var smallTimes []time.Duration
		for poll, next := time.Tick(50*time.Millisecond), began; !ended(large); <-poll {
			if time.Now().After(next) {
				submitted := time.Now()
				for small := submit(writing(2000)...); !ended(small); {
					<-poll
				}
				smallTimes, next = append(smallTimes, time.Since(submitted)), submitted.Add(10*time.Second)
			}
		}
		b.ReportMetric(time.Since(began).Seconds(), "s")
		b.ReportMetric(float64(time.Since(began))/float64(needed), "times-needed")
		reportTimes(b, smallTimes)
	}
}
