package guests

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"

	"github.com/miekg/dns"
)

// hosts are the names that the mock name server knows.
var hosts = map[string]string{
	"public.example.org.": "203.0.113.7", "mirror.example.org.": "10.9.9.9",
	"a.cdn.example.org.": "203.0.113.8", "inside.cdn.example.org.": "10.9.9.8",
}

// mock serves TCP ports 7000 and 7001 at every address, and UDP port 7000 at some. With a file for its log it is
// a name server too, on loopback as systemd's is. It says when it is ready, and ends with its standard input.
func mock(nameLog string, udpAddresses []string) error {
	for _, port := range []string{":7000", ":7001"} {
		listener, err := net.Listen("tcp", port)
		if err != nil {
			return err
		}
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go echo(conn.(*net.TCPConn))
			}
		}()
	}
	for _, address := range udpAddresses {
		conn, err := net.ListenPacket("udp", net.JoinHostPort(address, "7000"))
		if err != nil {
			return err
		}
		go func() {
			datagram := make([]byte, 1500)
			for size, from, err := conn.ReadFrom(datagram); err == nil; size, from, err = conn.ReadFrom(datagram) {
				_, _ = conn.WriteTo(datagram[:size], from)
			}
		}()
	}
	if nameLog != "" {
		if err := serveNames(nameLog); err != nil {
			return err
		}
	}
	fmt.Println("ready")
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

// echo sends back all that it is sent. If that begins with an exclamation mark, it resets the connection instead.
func echo(conn *net.TCPConn) {
	defer conn.Close()
	received := bufio.NewReader(conn)
	if first, _ := received.Peek(1); string(first) == "!" {
		_ = conn.SetLinger(0)
		return
	}
	_, _ = io.Copy(conn, received)
}

func serveNames(logPath string) error {
	const address = "127.0.0.53:53"
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	answer := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		question, reply := query.Question[0], new(dns.Msg).SetReply(query)
		fmt.Fprintln(log, question.Name)
		reply.RecursionAvailable = true
		if ip, known := hosts[question.Name]; !known {
			reply.Rcode = dns.RcodeNameError
		} else if question.Qtype == dns.TypeA {
			header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}
			reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.ParseIP(ip)}}
		}
		_ = w.WriteMsg(reply)
	})
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	conn, err := net.ListenPacket("udp", address)
	go func() { _ = dns.ActivateAndServe(listener, nil, answer) }()
	go func() { _ = dns.ActivateAndServe(nil, conn, answer) }()
	return err
}
