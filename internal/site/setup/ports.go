package setup

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
	"time"

	"forage/internal/site/config"
	"forage/internal/site/sitedir"
)

// workerPort returns a port to try for workers. It is random, so that sites which are made before any of them runs
// take different ones. It lies below the ports that the kernel hands out.
func workerPort() int { return 20000 + rand.IntN(10000) }

// chooseListen checks that an address can be listened on, and returns it with a fixed port. Without an address it
// takes the first free port of host, starting at usual. An error tells the user to change the given flag.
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
	if errors.Is(err, syscall.EACCES) && flag == "--listen" && sitedir.IsServiceAccount() {
		return net.JoinHostPort(host, port), nil // the packaged service may use a port below 1024, although this command may not
	} else if err != nil {
		return "", fmt.Errorf("cannot listen on %s: %w; give %s a free port on an address of this machine",
			address, errors.Unwrap(err), flag)
	}
	defer listener.Close()
	if port == "0" {
		reserve(listener.(*net.TCPListener))
	}
	return net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)), nil
}

// reserve keeps the kernel from giving a listener's port to another program before the peer has started. It makes
// one connection and closes the listener's end first. That end then lingers for a minute, which keeps the port
// taken and yet does not hinder the peer's own listener.
func reserve(listener *net.TCPListener) {
	const timeout = 5 * time.Second
	client, err := net.DialTimeout("tcp", listener.Addr().String(), timeout)
	if err != nil {
		return
	}
	defer client.Close()
	_ = listener.SetDeadline(time.Now().Add(timeout))
	if server, err := listener.Accept(); err == nil {
		_ = server.Close()
	}
}
