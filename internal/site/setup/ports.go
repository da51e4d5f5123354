package setup

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"time"

	"forage/internal/site/config"
)

// workerPort is random, so that sites which are made before any of them runs take different ones.
// It lies below the ports that the kernel hands out.
func workerPort() int { return 20000 + rand.IntN(10000) }

// chooseListen makes sure that an address can be listened on, and fixes its port. Without an
// address it takes the first free port of a host from the usual one on.
func chooseListen(address, host string, usual int, flag string) (string, error) {
	if address == "" {
		for port := usual; port < usual+100; port++ {
			if chosen, err := chooseListen(net.JoinHostPort(host, strconv.Itoa(port)), "", 0, flag); err == nil {
				return chosen, nil
			}
		}
		address = net.JoinHostPort(host, "0")
	}
	if err := config.CheckListen(address); err != nil {
		return "", err
	}
	host, port, _ := net.SplitHostPort(address)
	host = cmp.Or(host, "0.0.0.0")
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return "", fmt.Errorf("cannot listen on %s: %w; give %s a free port on an address of this machine", address, errors.Unwrap(err), flag)
	}
	defer listener.Close()
	if port == "0" {
		reserve(listener.(*net.TCPListener))
	}
	return net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)), nil
}

// reserve keeps the kernel from handing a port out again before the peer has started. A connection
// that the listener's side closes first lingers for a minute, and does not hinder a new listener.
func reserve(listener *net.TCPListener) {
	const patience = 5 * time.Second
	client, err := net.DialTimeout("tcp", listener.Addr().String(), patience)
	if err != nil {
		return
	}
	defer client.Close()
	_ = listener.SetDeadline(time.Now().Add(patience))
	if server, err := listener.Accept(); err == nil {
		_ = server.Close()
	}
}
