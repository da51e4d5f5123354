// Package netns makes private networks for tests, in which links can be cut or slowed.
//
// A Network gives each site a network namespace of its own, with no link to the machine's network. A command runs at
// a site if Network.Prefix goes before it. The package needs root, and runs ip, nft and nsenter, and tc to slow a link.
package netns

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
)

// namespace is a network namespace without a name. The kernel removes it, with its links and
// rules, once this file is closed and its processes have ended, so no crash can leave it behind.
type namespace struct{ file *os.File }

func newNamespace() (namespace, error) {
	// A child process makes the namespace, because a Go program cannot be sure which of its threads would move into it.
	holder := exec.Command("cat")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Setpgid: true}
	input, err := holder.StdinPipe()
	if err == nil {
		err = holder.Start()
	}
	if err != nil {
		return namespace{}, fmt.Errorf("cannot make a network namespace: %w; "+
			"run this as root, and in a container give it CAP_SYS_ADMIN", err)
	}
	file, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", holder.Process.Pid))
	return namespace{file}, errors.Join(err, input.Close(), holder.Wait())
}

func (n namespace) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.file.Fd()) }

// prefix goes before a command to run it in the namespace.
func (n namespace) prefix() []string { return []string{"nsenter", "--net=" + n.path()} }

// feed runs a command in the namespace, with a script on its standard input.
func (n namespace) feed(ctx context.Context, script string, command ...string) error {
	words := slices.Concat(n.prefix(), command)
	tool := exec.CommandContext(ctx, words[0], words[1:]...)
	tool.Stdin = strings.NewReader(script)
	if output, err := tool.CombinedOutput(); err != nil {
		return fmt.Errorf("%s failed in a network namespace: %w: %s", command[0], err, strings.TrimSpace(string(output)))
	}
	return nil
}

func (n namespace) ip(ctx context.Context, script string) error {
	return n.feed(ctx, script, "ip", "-batch", "-")
}

func (n namespace) nft(ctx context.Context, script string) error {
	return n.feed(ctx, script, "nft", "-f", "-")
}

// Network gives each site a namespace, and joins them by a bridge in one more. None of them has a
// link to the machine's own network.
type Network struct {
	hub   namespace
	sites []namespace
	cuts  atomic.Int64
}

// Address returns the IP address of a site in any Network.
func Address(site int) string { return "10.77.0." + strconv.Itoa(site+1) }

// Check returns nil if this process can make networks and cut links, and otherwise says what it lacks.
func Check(ctx context.Context) error {
	n, err := New(ctx, 2)
	n.Close()
	return err
}

// New makes a network for so many sites.
func New(ctx context.Context, sites int) (*Network, error) {
	for _, tool := range [][2]string{{"ip", "iproute2"}, {"nft", "nftables"}, {"nsenter", "util-linux"}} {
		if _, err := exec.LookPath(tool[0]); err != nil {
			return nil, fmt.Errorf("there is no %s on the PATH; install %s, and run this as root", tool[0], tool[1])
		}
	}
	n := new(Network)
	if err := n.build(ctx, sites); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

func (n *Network) build(ctx context.Context, sites int) (err error) {
	if n.hub, err = newNamespace(); err != nil {
		return err
	}
	if err := n.hub.ip(ctx, "link add hub type bridge\nlink set hub up\n"); err != nil {
		return err
	}
	for i := range sites {
		site, err := newNamespace()
		if err != nil {
			return err
		}
		n.sites = append(n.sites, site)
		plug := fmt.Sprintf("link add port%d type veth peer name eth0 netns %s\nlink set port%[1]d master hub up\n", i, site.path())
		if err := n.hub.ip(ctx, plug); err != nil {
			return err
		}
		if err := site.ip(ctx, "link set lo up\naddress add "+Address(i)+"/24 dev eth0\nlink set eth0 up\n"); err != nil {
			return err
		}
	}
	// A kernel that cannot filter is better found now than at the first fault.
	heal, err := n.Cut(ctx, []int{0}, []int{1}, false)
	if err != nil {
		return err
	}
	return heal(ctx)
}

// Cut drops the packets from some sites to others, and perhaps those back. They are dropped on
// arrival, so the sender gets no error. Cuts may overlap.
func (n *Network) Cut(ctx context.Context, from, to []int, bothWays bool) (heal func(context.Context) error, err error) {
	table := "table ip cut" + strconv.FormatInt(n.cuts.Add(1), 10)
	var deaf []namespace
	drop := func(senders, receivers []int) (err error) {
		var rules strings.Builder
		for _, sender := range senders {
			rules.WriteString("ip saddr " + Address(sender) + " drop\n")
		}
		for _, receiver := range receivers {
			deaf = append(deaf, n.sites[receiver])
			script := table + " {\nchain arrivals {\ntype filter hook input priority 0\n" + rules.String() + "}\n}\n"
			err = errors.Join(err, n.sites[receiver].nft(ctx, script))
		}
		return err
	}
	if err = drop(from, to); err == nil && bothWays {
		err = drop(to, from)
	}
	return func(ctx context.Context) (err error) {
		for _, site := range deaf {
			err = errors.Join(err, site.nft(ctx, "delete "+table+"\n"))
		}
		return err
	}, err
}

// Slow limits what a site sends to so many bits a second, behind a queue of 100 ms, and drops a share of the packets that
// reach it. It does without netem, which many kernels lack.
func (n *Network) Slow(ctx context.Context, site, bitsPerSecond, lossPercent int) error {
	at := n.sites[site]
	// Without this, one packet that is queued or dropped could stand for dozens.
	if err := at.ip(ctx, "link set eth0 gso_max_segs 1\n"); err != nil {
		return err
	}
	shaping := fmt.Sprintf("qdisc replace dev eth0 root tbf rate %dbit burst 16k latency 100ms\n", bitsPerSecond)
	if err := at.feed(ctx, shaping, "tc", "-batch", "-"); err != nil {
		return err
	}
	return at.nft(ctx, "table ip loss {\nchain arrivals {\ntype filter hook input priority 0\n"+
		"iifname eth0 numgen random mod 100 < "+strconv.Itoa(lossPercent)+" drop\n}\n}\n")
}

// Prefix goes before a command to run it in a site's namespace.
func (n *Network) Prefix(site int) []string { return n.sites[site].prefix() }

// DropInbound lets nobody open a TCP connection to a site's namespace, as a firewall would.
func (n *Network) DropInbound(ctx context.Context, site int) error {
	return n.sites[site].nft(ctx, "table ip firewall {\nchain arrivals {\ntype filter hook input priority 0\n"+
		"iifname eth0 tcp flags & (syn|ack) == syn drop\n}\n}\n")
}

// Close lets the kernel remove the network once its processes have ended. A nil one is ignored.
func (n *Network) Close() {
	if n == nil {
		return
	}
	for _, each := range append(n.sites, n.hub) {
		_ = each.file.Close()
	}
}
