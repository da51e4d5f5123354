package sockets

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"testing"
)

func TestAListenerAndItsClientAreFoundWithTheirAccount(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	at := plain(listener.Addr().(*net.TCPAddr).AddrPort())
	if found, err := Listeners(Self, at.Port()); err != nil || len(found) == 0 || found[0].Local != at ||
		found[0].UID != os.Geteuid() {
		t.Errorf("at %v listen %+v (%v)", at, found, err)
	}
	dialled, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	if err != nil {
		t.Fatal(err)
	}
	accepted, err := listener.AcceptTCP()
	if err != nil {
		t.Fatal(err)
	}
	defer accepted.Close()
	if client, found := Client(accepted); !found || client.UID != os.Geteuid() || client.Remote != at {
		t.Errorf("the client is %+v (%v)", client, found)
	}
	// The kernel shows a closed socket as root's, which must not count.
	if err := dialled.Close(); err != nil {
		t.Fatal(err)
	}
	if client, found := Client(accepted); found {
		t.Errorf("a closed client is found as %+v", client)
	}
}

func FuzzParseAddress(f *testing.F) {
	f.Add("0100007F:1F90", []byte{127, 0, 0, 1}, uint16(8080))
	f.Add("zz:", netip.IPv6Loopback().AsSlice(), uint16(0))
	f.Fuzz(func(t *testing.T, junk string, address []byte, port uint16) {
		parseAddress(junk)
		addr, valid := netip.AddrFromSlice(address)
		printed := ""
		for i := 0; valid && i < len(address); i += 4 {
			printed += fmt.Sprintf("%08X", binary.NativeEndian.Uint32(address[i:]))
		}
		if got := parseAddress(fmt.Sprintf("%s:%04X", printed, port)); got != netip.AddrPortFrom(addr.Unmap(), port) {
			t.Errorf("%v and %d are read as %v", addr, port, got)
		}
	})
}
