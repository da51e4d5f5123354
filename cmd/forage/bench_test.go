package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"forage/internal/tests/e2e"
	"forage/testnet"
)

// federation starts a home without cores, and lenders of the given size.
func federation(b *testing.B, lenders, cores int) *testnet.Net {
	plans, dir := []testnet.Plan{{Name: "home"}}, e2e.Dir(b)
	for i := range lenders {
		plans = append(plans, testnet.Plan{Name: fmt.Sprint("lender", i), Cores: cores})
	}
	net, err := testnet.Up(b.Context(), e2e.Binary(b), dir, plans)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		if err := testnet.Down(context.Background(), dir); err != nil {
			b.Error(err)
		}
	})
	return net
}

func forage(b *testing.B, net *testnet.Net, args ...string) string {
	var stderr strings.Builder
	command := exec.Command(e2e.Binary(b), append([]string{"--dir", net.Sites[0].Dir}, args...)...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		b.Fatalf("%v: %s", err, &stderr)
	}
	return string(output)
}

func reportTimes(b *testing.B, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "max-ms")
	b.ReportMetric(0, "ns/op")
}

// From the start of a ninth site's join until all nine list each other as online.
func BenchmarkNewSiteIsKnownToEight(b *testing.B) {
	var times []time.Duration
	for b.Loop() {
		net := federation(b, 7, 1)
		start := time.Now()
		if _, err := net.Add(b.Context(), testnet.Plan{Name: "newcomer", Cores: 1}); err != nil {
			b.Fatal(err)
		}
		if err := net.AwaitAllKnown(b.Context()); err != nil {
			b.Fatal(err)
		}
		times = append(times, time.Since(start))
	}
	reportTimes(b, times)
}
