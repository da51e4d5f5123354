package lookalike

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"forage/internal/client/jobfile/draft"
	"forage/internal/sockets"
)

// Dask's scheduler dials its workers for their results, and they dial each other. So each worker gets a port from a block
// that its cluster shares. On this machine that port leads to the worker, and in the other workers' tasks it leads to this
// machine.
//
// The blocks lie above the ports that Linux gives out by itself.
const firstBlockPort, blockPorts, blocks = 61_000, 64, 70

var (
	daskWorker  = draft.Pattern(`(distributed\.cli\.dask_worker|dask[- ]worker) +\w+://\S+`)
	daskCount   = draft.Pattern(`--(?:nworkers|nprocs)[= ]+(\S+)`)
	daskAddress = draft.Pattern(` --(interface|host|worker-port|listen-address|contact-address)[= ]+\S+`)
)

// addDaskPorts gives ports to the workers that a line starts, if it starts any. The scheduler's port chooses the block.
func (p *portPlan) addDaskPorts(line string, scheduler uint16) (string, error) {
	if !daskWorker().MatchString(line) {
		return line, nil
	}
	count := 1
	if given := daskCount().FindStringSubmatch(line); given != nil {
		count, _ = strconv.Atoi(given[1])
	}
	if count < 1 || count > blockPorts {
		return "", fmt.Errorf("a job can have from 1 to %d Dask workers; give their number as processes", blockPorts)
	}
	block := freeBlock(scheduler)
	own := listenOnRun(block, count)
	if own == nil {
		return "", fmt.Errorf("no %d more ports are free for Dask's workers, of which a cluster can have %d; "+
			"use fewer processes, with more threads each", count, blockPorts)
	}
	p.own = append(p.own, own...)
	p.reach = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(append(p.reach, block...)))), func(port uint16) bool {
		return slices.ContainsFunc(p.own, func(l *net.TCPListener) bool { return portOf(l) == port })
	})
	options := fmt.Sprint("$0 --host 127.0.0.1 --worker-port ", portOf(own[0]))
	if count > 1 {
		options += fmt.Sprint(":", portOf(own[count-1]))
	}
	return daskWorker().ReplaceAllString(daskAddress().ReplaceAllString(line, ""), options), nil
}

func portOf(l *net.TCPListener) uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }

// freeBlock returns the ports of the first block on which no other user listens, since a lender can connect to all of them.
func freeBlock(scheduler uint16) (ports []uint16) {
	listeners, _ := sockets.AllListeners(sockets.Self) // a table that cannot be read has none
	for try := range blocks {
		first := uint16(firstBlockPort + (int(scheduler)+try)%blocks*blockPorts)
		isOutside := func(s sockets.TCP) bool { return s.Local.Port() < first || s.Local.Port() >= first+blockPorts }
		if !hasStranger(slices.DeleteFunc(slices.Clone(listeners), isOutside)) {
			for offset := range uint16(blockPorts) {
				ports = append(ports, first+offset)
			}
			break
		}
	}
	return ports
}

// listenOnRun listens on so many of some ports in a row, or returns nil.
func listenOnRun(ports []uint16, count int) []*net.TCPListener {
	var run portPlan
	for _, port := range ports {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
		if err != nil {
			run.release()
			run.own = nil
			continue
		}
		run.own = append(run.own, listener)
		if len(run.own) == count {
			return run.own
		}
	}
	run.release()
	return nil
}
