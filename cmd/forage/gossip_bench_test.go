package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"forage/internal/site/setup"
	"forage/testnet"
)

// procNumber reads a figure of a process from a file of /proc.
func procNumber(b *testing.B, pid int, file, name string) float64 {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err != nil {
		b.Fatal(err)
	}
	n, _ := strconv.ParseFloat(string(regexp.MustCompile(name + `:\s*(\d+)`).FindSubmatch(text)[1]), 64)
	return n
}

// All peers are stopped and started at once, and timed until all list all as online. Then all that
// each reads in 30 idle seconds is counted, with encryption and the DHT, so it bounds the gossip.
func BenchmarkGossip(b *testing.B) {
	for _, sites := range []int{16, 48} {
		b.Run(fmt.Sprint(sites, "-sites"), func(b *testing.B) {
			net := federation(b, sites-1, 1)
			forAll := func(do func(*testnet.Site) error) {
				var all errgroup.Group
				for _, site := range net.Sites {
					all.Go(func() error { return do(site) })
				}
				if err := all.Wait(); err != nil {
					b.Fatal(err)
				}
			}
			read := func() (bytes float64) {
				for _, site := range net.Sites {
					bytes += procNumber(b, site.PID, "io", "rchar")
				}
				return bytes
			}
			for b.Loop() {
				forAll(func(site *testnet.Site) error { return setup.Stop(b.Context(), site.Dir) })
				start := time.Now()
				forAll(func(site *testnet.Site) error { return net.Serve(b.Context(), site) })
				if err := net.AwaitAllKnown(b.Context()); err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(time.Since(start).Seconds(), "s-until-all-know-all")
				time.Sleep(90 * time.Second) // for all connections to be made, and each peer's first search of the DHT
				before := read()
				time.Sleep(30 * time.Second)
				b.ReportMetric((read()-before)/30/1000/float64(sites), "kB/s/peer")
			}
		})
	}
}
