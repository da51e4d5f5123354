package e2e

import (
	"regexp"
	"strconv"
	"syscall"

	"github.com/rogpeppe/go-internal/testscript"
)

var listenSetting = regexp.MustCompile(`(?m)^\w*listen = "127\.0\.0\.1:([1-9]\d*)"`)

// reservePorts keeps the kernel from giving a site's ports to other tests while the site's peer is down. It binds a
// socket to each port without listening. That still lets the peer listen there, and refuses connections meanwhile.
func reservePorts(ts *testscript.TestScript, config string) {
	for _, setting := range listenSetting.FindAllStringSubmatch(config, -1) {
		port, _ := strconv.Atoi(setting[1])
		socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		ts.Check(err)
		ts.Defer(func() { _ = syscall.Close(socket) })
		ts.Check(syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
		// If the port is taken, the peer says so.
		_ = syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
	}
}
