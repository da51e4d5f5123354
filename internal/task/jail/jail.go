// Package jail gives a confined task namespaces and a root of its own. In a jail the machine's other files, processes,
// sockets and ports are simply absent, and /tmp, /dev/shm, the terminals and System V IPC are private.
//
// A Go program cannot enter a user namespace, so each jail has a process of its own, its warden. The warden is this same
// program, started in new namespaces. It builds the root, and is the first process of the jail, so its death ends all
// the others. It starts one task at a time, from a thread that package sandbox has confined. Building a jail takes
// far longer than starting a task, so a jail that a task has left as it found it can serve the next.
//
// The worker's side is Builder (builder.go), Jail (this file) and Task (task.go, beside.go), with the plan that they send
// (plan.go, view.go). The warden's side is warden.go, serve.go, root.go, mounts.go and network.go. The two talk through one
// socket (channel.go), and are always the same version. A Jail belongs to one goroutine at a time, except for InMemory and
// a Task's methods.
//
// Start reading at Builder.Open, and then at keep.
package jail

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/gate"
	"forage/internal/task/proc"
	"forage/internal/task/tunnel"
)

// These are the places in a jail at which a task finds its folders and Forage's commands.
const (
	topPath   = "/forage"
	WorkPath  = topPath + "/work"
	TmpPath   = topPath + "/tmp"
	ToolsPath = topPath + "/tools"
)

// Folder is a jail's folder on the machine's disk. It must belong to the worker, and hold the task's Own folders.
type Folder string

// Work appears at WorkPath.
func (f Folder) Work() string { return string(f) + "/work" }

// Tmp appears at TmpPath.
func (f Folder) Tmp() string { return string(f) + "/tmp" }

// Home appears at the Home of a View.
func (f Folder) Home() string { return string(f) + "/.home" }

// Own returns Work and Tmp, the folders that appear at /tmp and /var/tmp, and Home.
func (f Folder) Own() [5]string {
	return [...]string{f.Work(), f.Tmp(), string(f) + "/.tmp", string(f) + "/.var-tmp", f.Home()}
}

// Jail is the worker's handle on one jail.
type Jail struct {
	warden  *proc.Tree
	channel *channel
	// gate and tunnel are nil unless the jail has a way out of its own network.
	gate   *gate.Gate
	tunnel *tunnel.Tunnel
	shared sharedMemory
	// served are the addresses in its own network at which the task does not itself listen. homePorts are the listeners at some.
	served    []netip.AddrPort
	homePorts []*os.File
	// ordering is locked while an order is sent.
	ordering sync.Mutex
	// program and found are set in a trial jail, for the Builder to keep.
	program *os.File
	found   findings
	serve   func(fd int) error
	// spoiled says that the jail is closed, or that its warden has failed.
	spoiled bool
	closing sync.Once
	stuck   error // set by Close
}

// adopt takes over the descriptors that a warden has sent with its word that the jail is ready.
func (j *Jail) adopt(roles []role, files []*os.File) (err error) {
	if len(roles) != len(files) {
		closeAll(files)
		return errors.New("the worker has too many files open")
	}
	for i, file := range files {
		switch roles[i] {
		case roleLink:
			j.tunnel.ServeLink(file)
		case rolePort:
			err = errors.Join(err, j.tunnel.ServePort(file))
		case roleNames:
			err = errors.Join(err, j.tunnel.ServeNames(file))
		case roleHomePort:
			j.homePorts = append(j.homePorts, file)
		case roleProgram:
			j.program = file
		default:
			j.shared.files[roles[i]] = file
		}
	}
	j.shared.noteEmpty()
	return err
}

// Start runs a command in the jail, with three descriptors as its standard streams. The task before it must have
// ended. A maxProcesses of 0 sets no RLIMIT_NPROC.
func (j *Jail) Start(command proc.Command, streams []uintptr, maxProcesses uint64) (*Task, error) {
	j.gate.TakeDenied() // that was the last task's
	if err := j.order(order{Command: command, MaxProcesses: maxProcesses}, streams); err != nil {
		j.spoiled = true
		return nil, fmt.Errorf("the warden of the task's namespaces has ended: %w", err)
	}
	answer, handed, err := receive[started](j.channel)
	switch {
	case err != nil: // the command may have begun, so the task counts as started, and as lost with its warden
		j.spoiled = true
		j.warden.Kill()
	case answer.Problem != "":
		j.spoiled = true
		return nil, errors.New(answer.Problem)
	case answer.Number == 0:
		return nil, &proc.NotRunnable{Program: answer.Program, Errno: unix.Errno(answer.Errno)}
	}
	t := &Task{jail: j, number: answer.Number, Master: append(handed, -1)[0], exited: make(chan struct{})}
	t.began = time.Now().Add(-answer.Ago)
	if answer.Exited != nil {
		t.report = *answer.Exited
		close(t.exited)
	} else {
		go t.await()
	}
	return t, nil
}

func (j *Jail) order(o order, streams []uintptr) error {
	fds := make([]int, len(streams))
	for i, fd := range streams {
		fds[i] = int(fd)
	}
	j.ordering.Lock()
	defer j.ordering.Unlock()
	return send(j.channel, o, fds)
}

// Serves reports whether a listener in the jail's own network is the worker's, and not the task's.
func (j *Jail) Serves(at netip.AddrPort) bool { return slices.Contains(j.served, at) }

// HomePorts hands over the listeners for the spec's HomePorts.
func (j *Jail) HomePorts() (listeners []*net.TCPListener, err error) {
	defer func() {
		closeAll(j.homePorts)
		j.homePorts = nil
	}()
	for _, socket := range j.homePorts {
		listener, err := net.FileListener(socket)
		if err != nil {
			return listeners, err
		}
		listeners = append(listeners, listener.(*net.TCPListener))
	}
	return listeners, nil
}

// InMemory returns the bytes in the jail's /dev/shm and System V IPC, and the device that has /dev/shm.
func (j *Jail) InMemory() (bytes int64, device uint64) { return j.shared.bytes(), j.shared.device }

// Open reports whether the jail can still start a task. It does not look for what an earlier one has left there.
func (j *Jail) Open() bool {
	select {
	case <-j.warden.Exited():
		return false
	default:
		return !j.spoiled
	}
}

// Close ends every process in the jail. It fails if one does not end. It may be called again.
func (j *Jail) Close() error {
	j.closing.Do(func() {
		j.spoiled = true
		j.warden.Kill()
		select {
		case <-j.warden.Exited(): // the kernel ends a jail's first process last
			j.stuck = j.warden.End()
		case <-time.After(proc.KillPatience):
			j.stuck = fmt.Errorf("a process below process %d did not end when killed; tell the site's admin", j.warden.PID())
		}
		j.channel.close()
		j.shared.close()
		closeAll(j.homePorts)
		if j.tunnel != nil {
			j.tunnel.Close()
		}
	})
	return j.stuck
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

func asFiles(fds []int) (files []*os.File) {
	for _, fd := range fds {
		files = append(files, os.NewFile(uintptr(fd), "from a warden's channel"))
	}
	return files
}

func descriptors(files []*os.File) (fds []int) {
	for _, file := range files {
		fds = append(fds, int(file.Fd()))
	}
	return fds
}

func closeDescriptors(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
