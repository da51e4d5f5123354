package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/site/sitedir"
	"forage/internal/tests/e2e"
)

// An input's way from its home to a lender, from the submit until it is verified and on the lender's
// disk, against the slower of two bounds: as many bytes from memory over a bare stream of the same
// libp2p stack, and from memory to that disk. The largest needs 16 GiB of disk.
func BenchmarkLargeInput(b *testing.B) {
	for _, size := range []int64{512 << 20, 4 << 30} {
		b.Run(fmt.Sprint(size>>20, "MiB"), func(b *testing.B) {
			for round := byte(0); b.Loop(); round++ {
				largeInput(b, size, round)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func largeInput(b *testing.B, size int64, seed byte) {
	net, path := federation(b, 1, 1), filepath.Join(b.TempDir(), "input")
	file, err := os.Create(path)
	meshtest.Must(b, err)
	_, err = io.CopyN(file, rand.NewChaCha8([32]byte{seed}), size)
	meshtest.Must(b, errors.Join(err, file.Close()))
	peak := watchMemory(b)
	began := time.Now()
	cid := strings.TrimSpace(forage(b, net, "data", "put", path))
	b.ReportMetric(time.Since(began).Seconds(), "put-s")
	meshtest.Must(b, os.Remove(path))

	plain, disk := plainStream(b, size), plainWrite(b, size)
	began = time.Now()
	forage(b, net, "submit", "--data", "input", "--", "test", "-s", "input")
	arrived := filepath.Join(sitedir.Dir(net.Sites[1].Dir).Files(), cid)
	for ; time.Since(began) < 10*time.Minute; time.Sleep(5 * time.Millisecond) {
		if _, err := os.Stat(arrived); err == nil {
			break
		}
	}
	crossed := time.Since(began)
	forage(b, net, "wait", "last")
	b.ReportMetric(time.Since(began).Seconds(), "first-task-s")
	began = time.Now()
	forage(b, net, "run", "--data", "input", "--", "test", "-s", "input")
	b.ReportMetric(time.Since(began).Seconds(), "next-task-s")
	b.ReportMetric(float64(size)/1e6/crossed.Seconds(), "MB/s")
	b.ReportMetric(float64(size)/1e6/plain.Seconds(), "plain-MB/s")
	b.ReportMetric(float64(size)/1e6/disk.Seconds(), "disk-MB/s")
	b.ReportMetric(max(plain, disk).Seconds()/crossed.Seconds(), "of-the-lower")
	b.ReportMetric(peak(), "peak-MiB")
}

// plainWrite times what `dd bs=1M conv=fsync` does.
func plainWrite(b *testing.B, size int64) time.Duration {
	chunk := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(chunk)
	file, err := os.Create(filepath.Join(b.TempDir(), "plain"))
	meshtest.Must(b, err)
	began := time.Now()
	for written := int64(0); written < size; written += int64(len(chunk)) {
		_, err = file.Write(chunk)
		meshtest.Must(b, err)
	}
	meshtest.Must(b, file.Sync())
	took := time.Since(began)
	meshtest.Must(b, errors.Join(file.Close(), os.Remove(file.Name())))
	return took
}

func plainStream(b *testing.B, size int64) time.Duration {
	const protocol = "/plain"
	founder, book := meshtest.Found(b, "from"), &meshtest.Book{}
	from, err := mesh.New(mesh.Options{Credentials: founder, Listen: meshtest.AnyPort, Book: &meshtest.Book{}})
	meshtest.Must(b, err)
	defer from.Close()
	book.Introduce(b, founder, from)
	to, err := mesh.New(mesh.Options{Credentials: meshtest.Issue(b, founder, "to"), Listen: meshtest.AnyPort, Book: book})
	meshtest.Must(b, err)
	defer to.Close()
	from.Host().SetStreamHandler(protocol, func(stream network.Stream) {
		defer stream.Close()
		for chunk, sent := make([]byte, 256<<10), int64(0); sent < size; sent += int64(len(chunk)) {
			if _, err := stream.Write(chunk); err != nil {
				return
			}
		}
	})
	from.Start(nil)
	to.Start(nil)
	stream, err := to.NewStream(b.Context(), founder.ID, protocol)
	meshtest.Must(b, err)
	began := time.Now()
	for chunk, got := make([]byte, 256<<10), int64(0); got < size; got += int64(len(chunk)) {
		_, err := io.ReadFull(stream, chunk)
		meshtest.Must(b, err)
	}
	return time.Since(began)
}

// watchMemory returns a function that gives the most MiB that any peer, worker or command has had resident.
func watchMemory(b *testing.B) func() float64 {
	ctx, stop := context.WithCancel(b.Context())
	program, highWater, result := e2e.Binary(b), regexp.MustCompile(`VmHWM:\s*(\d+)`), make(chan float64, 1)
	go func() {
		most := 0.0
		for last := false; !last; time.Sleep(200 * time.Millisecond) {
			last = ctx.Err() != nil
			processes, _ := filepath.Glob("/proc/[0-9]*")
			for _, process := range processes {
				if command, _ := os.ReadFile(process + "/cmdline"); strings.HasPrefix(string(command), program+"\x00") {
					status, _ := os.ReadFile(process + "/status")
					if found := highWater.FindSubmatch(status); found != nil {
						kib, _ := strconv.ParseFloat(string(found[1]), 64)
						most = max(most, kib/1024)
					}
				}
			}
		}
		result <- most
	}()
	return func() float64 {
		stop()
		return <-result
	}
}

// From starting `forage run --input FOLDER` until a task at another site has counted its 10,000
// files of 1 to 4 KiB, and the command has exited.
func BenchmarkSmallFilesInput(b *testing.B) {
	net, random := federation(b, 1, 1), rand.NewChaCha8([32]byte{})
	var times []time.Duration
	for b.Loop() {
		dir := filepath.Join(b.TempDir(), "many")
		meshtest.Must(b, os.Mkdir(dir, 0o755))
		for i := range 10_000 {
			data := make([]byte, 1024+i%3072)
			_, _ = random.Read(data)
			meshtest.Must(b, os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), data, 0o644))
		}
		began := time.Now()
		if count := forage(b, net, "run", "--input", dir, "--", "sh", "-c", "ls many | wc -l"); count != "10000\n" {
			b.Fatal(count)
		}
		times = append(times, time.Since(began))
	}
	reportTimes(b, times)
}
