package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"forage/internal/lab/slowlink"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/tests/e2e"
	"forage/internal/tests/e2e/peers"
	"forage/testnet"
)

// distant is a home without cores and a lender, with a round trip of 50 ms between them.
type distant struct {
	*testing.B
	net  *testnet.Net
	link *slowlink.Link
}

// withDistant runs a benchmark at a new lender, and reports the most memory that any of Forage's processes has had.
func withDistant(b *testing.B, measure func(distant)) {
	for b.Loop() {
		link, err := slowlink.Listen(50 * time.Millisecond)
		meshtest.Must(b, err)
		b.Cleanup(func() { _ = link.Close() })
		net := peers.Up(b, testnet.Plan{Name: "home", Announce: link.Addr().String()})
		go link.Forward(net.Sites[0].Listen)
		_, err = net.Add(b.Context(), testnet.Plan{Name: "lender", Cores: 2, NoListen: true})
		meshtest.Must(b, errors.Join(err, net.AwaitAllKnown(b.Context())))
		peak := watchMemory(b)
		measure(distant{b, net, link})
		b.ReportMetric(peak(), "peak-MiB")
	}
	b.ReportMetric(0, "ns/op")
}

// cost runs a forage command, and returns how long it took and the MiB that crossed the link meanwhile.
func (d distant) cost(args ...string) (seconds, mib float64, output string) {
	began, before := time.Now(), d.link.Carried()
	output = forage(d.B, d.net, args...)
	return time.Since(began).Seconds(), float64(d.link.Carried()-before) / (1 << 20), output
}

func median(count int, measure func() float64) float64 {
	values := make([]float64, count)
	for i := range values {
		values[i] = measure()
	}
	slices.Sort(values)
	return values[count/2]
}

// The environment is the one that .ci/install-worlds makes. A task's own time is what its shell measures around Python.
func BenchmarkMountsEnvironment(b *testing.B) {
	const sci = e2e.Worlds + "/conda/base/envs/sci"
	const timed = `s=$(date +%s%N); python -c 'import numpy, pandas, scipy.stats' && echo $(($(date +%s%N) - s))`
	e2e.NeedWorld(b, "conda")
	b.Setenv("CONDA_PREFIX", sci)
	b.Setenv("PATH", sci+"/bin:"+os.Getenv("PATH"))
	seconds := func(output string) float64 {
		nanoseconds, err := strconv.ParseFloat(strings.TrimSpace(output), 64)
		meshtest.Must(b, err)
		return nanoseconds / 1e9
	}
	locally := func() float64 {
		output, err := exec.Command("sh", "-c", timed).Output()
		meshtest.Must(b, err)
		return seconds(string(output))
	}
	locally() // which compiles whatever Python has not yet compiled, as any earlier use would have
	withDistant(b, func(d distant) {
		first, sent, _ := d.cost("run", "--", "sh", "-c", timed)
		b.ReportMetric(first, "first-s")
		b.ReportMetric(sent, "first-MiB")
		b.ReportMetric(median(9, locally), "local-s")
		var wholes []float64
		b.ReportMetric(median(9, func() float64 {
			local := locally()
			whole, _, output := d.cost("run", "--", "sh", "-c", timed)
			wholes = append(wholes, whole-local)
			return seconds(output) - local
		}), "later-task-extra-s")
		slices.Sort(wholes)
		b.ReportMetric(wholes[len(wholes)/2], "later-command-extra-s")
		again, sent, _ := d.cost("run", "--", "sh", "-c", "command -v python")
		b.ReportMetric(again, "again-s")
		b.ReportMetric(sent, "again-MiB")
	})
}

func writeRandom(b *testing.B, path string, offset, size int64) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	meshtest.Must(b, err)
	_, err = io.CopyN(io.NewOffsetWriter(file, offset), rand.NewChaCha8([32]byte{byte(len(path)), byte(offset >> 30)}), size)
	meshtest.Must(b, errors.Join(err, file.Close()))
}

// The file has holes, but not at its start or near what is read, so compression saves nothing.
func BenchmarkMountsPartOfAFile(b *testing.B) {
	path := filepath.Join(e2e.Dir(b), "large")
	writeRandom(b, path, 0, 64<<20)
	writeRandom(b, path, 25<<30, 256<<20)
	meshtest.Must(b, os.Truncate(path, 50<<30))
	withDistant(b, func(d distant) {
		read := fmt.Sprintf("dd if=%s bs=4096 skip=%d count=256 | wc -c", path, (25<<30+100_000_000)/4096)
		seconds, sent, output := d.cost("run", "--mount", path, "--", "sh", "-c", read)
		if output != "1048576\n" {
			b.Fatal(output)
		}
		b.ReportMetric(seconds, "s")
		b.ReportMetric(sent, "sent-MiB")
	})
}

func BenchmarkMountsWholeFile(b *testing.B) {
	const size = 1 << 30
	path := filepath.Join(e2e.Dir(b), "large")
	writeRandom(b, path, 0, size)
	withDistant(b, func(d distant) {
		for _, way := range [...]struct{ flag, seenAs string }{{"input", "large"}, {"mount", path}} {
			seconds, _, output := d.cost("run", "--"+way.flag, path, "--", "sh", "-c", "cat "+way.seenAs+" | wc -c")
			if output != fmt.Sprintln(size) {
				b.Fatal(output)
			}
			b.ReportMetric(size/1e6/seconds, way.flag+"-MB/s")
		}
	})
}

// The job reads one file from each of ten folders. It is compared with the same job before the mount was added.
func BenchmarkMountsMillionFiles(b *testing.B) {
	top := e2e.Dir(b)
	for folder := range 1000 {
		path := filepath.Join(top, strconv.Itoa(folder))
		meshtest.Must(b, errors.Join(os.Mkdir(path, 0o755), os.WriteFile(filepath.Join(path, "0"), []byte("x"), 0o644)))
		for file := 1; file < 1000; file++ { // links take no inodes, of which a disk may have too few
			meshtest.Must(b, os.Link(filepath.Join(path, "0"), filepath.Join(path, strconv.Itoa(file))))
		}
	}
	withDistant(b, func(d distant) {
		without, _, _ := d.cost("run", "--", "true")
		d.cost("mounts", "add", top)
		with, _, output := d.cost("run", "--", "sh", "-c", "for n in $(seq 50 100 950); do cat "+top+"/$n/$n; done")
		if output != "xxxxxxxxxx" {
			b.Fatal(output)
		}
		b.ReportMetric(with-without, "extra-s")
	})
}
