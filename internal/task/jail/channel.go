package jail

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/proc"
	"forage/internal/wire"
)

// A warden is sent one plan, and answers with ready. It is then sent one task at a time. It answers each with started
// and, if the command is still running, later with exited.

type ready struct {
	Problem string
	// Roles say what each of the descriptors is that come with the message.
	Roles []role
	Found findings
}

// findings answer a plan's Probe. Each says why the node cannot make one kind of mount.
type findings struct{ NoFUSE, NoLayers string }

type role uint8

const (
	roleShm role = iota
	roleSegments
	roleSemaphores
	roleQueues
	roleLink
	rolePort
	roleNames
	roleProgram
	roleHomePort
	// roleFUSE comes alone, in a ready of its own before the real one.
	roleFUSE
)

// order comes with the descriptors of the three standard streams, unless its command has a terminal. The master of that comes
// with started.
type order struct {
	Command      proc.Command
	MaxProcesses uint64
	// Beside, if set, is the PID of the task that runs. The order is then for a companion, or with SocketFamily for a socket.
	// A channel for its answers is its first descriptor.
	Beside       int
	SocketFamily int
}

// started has the command's PID in the jail. If that is 0, it has a Problem of the machine's, or else the fields of
// a proc.NotRunnable.
type started struct {
	Number  int
	Problem string
	Program string
	Errno   int
	// Ago is how long before this message the command was started. Exited is set if it has ended meanwhile.
	Ago    time.Duration
	Exited *exited
}

type exited struct {
	Status unix.WaitStatus
	Use    proc.Use
	// Alone says that no other process of the task remains. Changed says that the task has changed its warden.
	Alone, Changed bool
	// Denied is from the gate of the jail's guard, if it has one.
	Denied string
}

// maxDescriptors is the most that the kernel passes with one message.
const maxDescriptors = 253

// usualFrameBytes is enough for a warden's answers. A worker has a channel for each of its tasks, so the buffer is no larger.
const usualFrameBytes = 256

// channel is one end of the socket between a worker and a warden. It carries frames of package wire, with descriptors.
type channel struct {
	socket *os.File
	frames *bufio.Reader
	// arrived has the descriptors that have come since the last whole message, and control is room to receive them.
	arrived []int
	control []byte
}

func newChannel(fd int) *channel {
	c := &channel{socket: os.NewFile(uintptr(fd), "warden"), control: make([]byte, unix.CmsgSpace(4*maxDescriptors))}
	c.frames = bufio.NewReaderSize(c, usualFrameBytes)
	return c
}

func (c *channel) close() { _ = c.socket.Close() }

// Read implements io.Reader for frames, and keeps the descriptors that come along.
func (c *channel) Read(data []byte) (size int, err error) {
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var controlSize int
	waitErr := raw.Read(func(fd uintptr) (done bool) {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			size, controlSize, _, _, err = unix.Recvmsg(int(fd), data, c.control, unix.MSG_CMSG_CLOEXEC)
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if err = errors.Join(waitErr, err); err != nil {
		return 0, err
	} else if size == 0 {
		return 0, io.EOF
	}
	messages, err := unix.ParseSocketControlMessage(c.control[:controlSize])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		c.arrived = append(c.arrived, fds...)
	}
	return size, err
}

// receive returns the next message. The caller must close the descriptors.
func receive[T any](c *channel) (message T, fds []int, err error) {
	message, err = wire.Read[T](c.frames, wire.MaxFrame)
	fds, c.arrived = c.arrived, nil
	return message, fds, err
}

func send[T any](c *channel, message T, fds []int) error {
	var frame bytes.Buffer
	if err := wire.Write(&frame, message); err != nil {
		return err
	}
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return err
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	waitErr := raw.Write(func(fd uintptr) (done bool) {
		for frame.Len() > 0 && (err == nil || errors.Is(err, unix.EINTR)) {
			var sent int
			if sent, err = unix.SendmsgN(int(fd), frame.Bytes(), rights, nil, unix.MSG_NOSIGNAL); errors.Is(err, unix.EAGAIN) {
				err = nil
				return false
			} else if err == nil {
				frame.Next(sent)
				rights = nil
			}
		}
		return true
	})
	return errors.Join(waitErr, err)
}
