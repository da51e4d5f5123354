package main

import (
	"io"
	"net"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/creack/pty"

	"forage/internal/net/mesh/meshtest"
	"forage/internal/tests/e2e"
	"forage/internal/tests/e2e/peers"
	"forage/testnet"
)

// eachWay runs a benchmark between two sites that are connected directly, and between two behind a relay.
func eachWay(b *testing.B, run func(b *testing.B, home *testnet.Site)) {
	b.Run("direct", func(b *testing.B) {
		run(b, peers.Up(b, testnet.Plan{Name: "home"}, testnet.Plan{Name: "lender", Cores: 2}).Sites[0])
	})
	b.Run("relayed", func(b *testing.B) {
		home := behindRelay(b)
		run(b, home)
	})
}

// The time from a key's press on the user's terminal until its echo is there, with a guest's shell. On loopback the round
// trips are next to nothing.
func BenchmarkEchoOfAKeystroke(b *testing.B) {
	eachWay(b, func(b *testing.B, home *testnet.Site) {
		command := exec.Command(e2e.Binary(b), "--dir", home.Dir, "run", "--pty", "--", "sh", "-c", "stty raw -echo; printf '#'; cat")
		keyboard, err := pty.Start(command)
		meshtest.Must(b, err)
		defer func() { _, _ = keyboard.Close(), command.Wait() }()
		key := []byte{0}
		for key[0] != '#' {
			_, err = keyboard.Read(key)
			meshtest.Must(b, err)
		}
		var times []time.Duration
		for b.Loop() {
			for range 500 {
				time.Sleep(10 * time.Millisecond) // every part is idle between a person's keys
				pressed := time.Now()
				_, err := keyboard.Write([]byte{'x'})
				meshtest.Must(b, err)
				_, err = keyboard.Read(key)
				meshtest.Must(b, err)
				times = append(times, time.Since(pressed))
			}
		}
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
		b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
		b.ReportMetric(0, "ns/op")
	})
}

const sourceOfZeros = `
import socket
server, zeros = socket.create_server(("127.0.0.1", 7000)), bytes(1 << 20)
print("listening", flush=True)
while True:
    with server.accept()[0] as connection:
        for _ in range(1024):
            connection.sendall(zeros)
`

// A gibibyte comes from a guest's port through `forage forward`.
func BenchmarkAForwardedPort(b *testing.B) {
	e2e.Need(b, "python3")
	eachWay(b, func(b *testing.B, home *testnet.Site) {
		id := startAt(b, home, nil, "submit", "--", "/usr/bin/python3", "-c", sourceOfZeros)
		startAt(b, home, nil, "logs", "-f", id)
		address := startAt(b, home, nil, "forward", id, "0:7000")
		b.SetBytes(1 << 30)
		for b.Loop() {
			conn, err := net.Dial("tcp", address)
			meshtest.Must(b, err)
			if n, err := io.Copy(io.Discard, conn); n != 1<<30 || conn.Close() != nil {
				b.Fatalf("%d bytes came: %v", n, err)
			}
		}
	})
}
