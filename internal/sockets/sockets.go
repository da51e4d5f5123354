// Package sockets reads the kernel's tables of sockets, to tell who listens on a port and who has connected to one.
package sockets

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Self stands for this process, where one is asked for.
const Self = "self"

// TCP is one socket.
type TCP struct {
	Local, Remote netip.AddrPort
	Listens       bool
	// UID is the account that made it. Inode is "0" once no process has it open, and the UID then means nothing.
	UID   int
	Inode string
}

// Listeners returns the sockets that listen on a port, at any address, in the network of a process.
func Listeners(process string, port uint16) ([]TCP, error) {
	all, err := AllListeners(process)
	return slices.DeleteFunc(all, func(s TCP) bool { return s.Local.Port() != port }), err
}

// AllListeners is like Listeners, for every port.
func AllListeners(process string) (found []TCP, err error) {
	err = eachTCP(process, func(s TCP) (more bool) {
		if s.Listens {
			found = append(found, s)
		}
		return s.Listens // the kernel lists those first
	})
	return found, err
}

// Inodes lists those of some sockets.
func Inodes(sockets []TCP) (inodes []string) {
	for _, s := range sockets {
		inodes = append(inodes, s.Inode)
	}
	return inodes
}

// Client returns the other end of a connection that was made on this machine. It reports false if no process has that open.
func Client(conn *net.TCPConn) (client TCP, found bool) {
	ours, theirs := plain(conn.LocalAddr().(*net.TCPAddr).AddrPort()), plain(conn.RemoteAddr().(*net.TCPAddr).AddrPort())
	const tries = 3 // a row can be missed while the table changes
	for try := 0; try < tries && !found; try++ {
		_ = eachTCP(Self, func(s TCP) (more bool) { // a table that cannot be read names nobody
			if s.Local == theirs && s.Remote == ours && s.Inode != "0" {
				client, found = s, true
			}
			return !found
		})
	}
	return client, found
}

func plain(at netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(at.Addr().Unmap(), at.Port()) }

// eachTCP visits the sockets of IPv4, and then those of IPv6, each for as long as visit wants more.
func eachTCP(process string, visit func(TCP) (more bool)) error {
	const local, remote, state, uid, inode, listening = 1, 2, 3, 7, 9, "0A"
	for _, table := range [...]string{"tcp", "tcp6"} {
		err := ReadTable("/proc/"+process+"/net/"+table, inode+1, func(fields []string) (more bool) {
			s := TCP{Local: parseAddress(fields[local]), Remote: parseAddress(fields[remote])}
			s.Listens, s.Inode = fields[state] == listening, fields[inode]
			s.UID, _ = strconv.Atoi(fields[uid])
			return visit(s)
		})
		if err != nil && !errors.Is(err, os.ErrNotExist) { // a kernel may lack IPv6
			return err
		}
	}
	return nil
}

// parseAddress reads an address that the kernel has printed as words of 32 bits in its own byte order, and a port.
func parseAddress(text string) netip.AddrPort {
	words, portText, _ := strings.Cut(text, ":")
	bytes, _ := hex.DecodeString(words)
	for i := 0; i+4 <= len(bytes); i += 4 {
		binary.NativeEndian.PutUint32(bytes[i:], binary.BigEndian.Uint32(bytes[i:]))
	}
	addr, _ := netip.AddrFromSlice(bytes)
	port, _ := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port))
}

// ReadTable passes the rows of one of the kernel's tables to visit, if they have enough columns.
func ReadTable(path string, columns int, visit func(fields []string) (more bool)) error {
	table, err := os.Open(path)
	if err != nil {
		return err
	}
	defer table.Close()
	lines := bufio.NewScanner(table)
	lines.Scan() // the heading
	for lines.Scan() {
		if fields := strings.Fields(lines.Text()); len(fields) >= columns && !visit(fields) {
			break
		}
	}
	return lines.Err()
}
