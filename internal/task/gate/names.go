package gate

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
)

// A task's questions to a name server pass through its gate. The gate so keeps back the names that are not listed, and
// learns the very addresses that the task is told, which large services change with each answer.

const (
	lookUpPatience = 5 * time.Second
	// maxAddresses bounds the addresses that a gate remembers, and maxNames the names for each. A full table starts again.
	maxAddresses, maxNames = 4096, 16
	// maxQuestions bounds the questions that wait for a name server on one socket.
	maxQuestions = 32
)

func (g *Gate) namesOf(addr netip.Addr) []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.names[addr]
}

func (g *Gate) learn(name string, ip net.IP) {
	addr, _ := netip.AddrFromSlice(ip)
	addr, name = addr.Unmap(), strings.ToLower(name)
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.names) >= maxAddresses {
		clear(g.names)
	}
	if known := g.names[addr]; !slices.Contains(known, name) {
		g.names[addr] = slices.Concat([]string{name}, known[:min(len(known), maxNames-1)])
	}
}

// lookUpHosts learns the addresses of the listed hosts, unless that was done a moment ago.
func (g *Gate) lookUpHosts() {
	g.lookUps.Lock()
	defer g.lookUps.Unlock()
	if time.Since(g.hostsLookedUp) < freshFor {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookUpPatience)
	defer cancel()
	var all errgroup.Group
	for _, name := range g.list.Hosts() {
		all.Go(func() error {
			ips, err := net.DefaultResolver.LookupIP(ctx, "ip", name)
			for _, ip := range ips {
				g.learn(name, ip)
			}
			return err
		})
	}
	_ = all.Wait() // a name that does not resolve allows nothing
	g.hostsLookedUp = time.Now()
}

// answer asks a name server in the task's place, over "tcp" or "udp". Only the question itself is passed on.
func (g *Gate) answer(query *dns.Msg, network string, server netip.AddrPort) *dns.Msg {
	if len(query.Question) != 1 {
		return new(dns.Msg).SetRcode(query, dns.RcodeFormatError)
	}
	question := query.Question[0]
	if !g.list.MayLookUp(question.Name) {
		if !g.extendsListedName(question.Name) {
			g.NoteDenied(strings.TrimSuffix(question.Name, "."))
		}
		return new(dns.Msg).SetRcode(query, dns.RcodeNameError)
	}
	client := dns.Client{Net: network, Timeout: lookUpPatience}
	reply, _, err := client.Exchange(new(dns.Msg).SetQuestion(question.Name, question.Qtype), server.String())
	if err != nil {
		return new(dns.Msg).SetRcode(query, dns.RcodeServerFailure)
	}
	if g.list.Lists(question.Name) {
		for _, record := range reply.Answer {
			switch record := record.(type) {
			case *dns.A:
				g.learn(question.Name, record.A)
			case *dns.AAAA:
				g.learn(question.Name, record.AAAA)
			}
		}
	}
	reply.Id, reply.Compress = query.Id, true
	return reply
}

// extendsListedName reports whether a name is a listed one with a domain after it. Resolvers try such names by themselves.
func (g *Gate) extendsListedName(name string) bool {
	return slices.ContainsFunc(dns.Split(name), func(labelStart int) bool { return g.list.Lists(name[:labelStart]) })
}

// AnswerStream stands in for a name server on one TCP connection, and closes that when it falls silent.
func (g *Gate) AnswerStream(conn net.Conn, server netip.AddrPort) {
	defer conn.Close()
	for task := (dns.Conn{Conn: conn}); ; {
		_ = conn.SetDeadline(time.Now().Add(3 * lookUpPatience))
		query, err := task.ReadMsg()
		if err != nil || task.WriteMsg(g.answer(query, "tcp", server)) != nil {
			return
		}
	}
}

// AnswerDatagrams stands in for a name server on a UDP socket, until reading from that fails.
func (g *Gate) AnswerDatagrams(conn net.PacketConn, server netip.AddrPort) {
	var waiting errgroup.Group
	waiting.SetLimit(maxQuestions)
	for {
		datagram, query := make([]byte, dns.DefaultMsgSize), new(dns.Msg)
		size, task, err := conn.ReadFrom(datagram)
		if err != nil {
			break
		}
		if query.Unpack(datagram[:size]) != nil {
			continue
		}
		waiting.Go(func() error {
			reply, err := g.answer(query, "udp", server).Pack()
			if err == nil {
				_, err = conn.WriteTo(reply, task)
			}
			return err
		})
	}
	_ = waiting.Wait() // a task asks again for an answer that is lost
}

// standIn returns a port on loopback at which the gate answers in place of a name server.
func (g *Gate) standIn(server netip.AddrPort) (netip.AddrPort, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return server, false
	}
	if g.standIns[server] == nil {
		listener, err := net.Listen("tcp4", "127.0.0.1:0")
		if err != nil {
			return server, false
		}
		listener = netutil.LimitListener(listener, maxQuestions)
		g.standIns[server] = listener
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go g.AnswerStream(conn, server)
			}
		}()
	}
	return g.standIns[server].Addr().(*net.TCPAddr).AddrPort(), true
}
