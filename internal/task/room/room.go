// Package room gives a confined task namespaces and a root of its own. In a room the machine's other files, processes,
// sockets and ports are simply absent, and /tmp, /dev/shm, the terminals and System V IPC are private.
//
// A Go program cannot enter a user namespace, so each room has a process of its own, its keeper. The keeper is this same
// program, started in new namespaces. It builds the root, and is the first process of the room, so its death ends all
// the others. It starts one task at a time, from a thread that package sandbox has confined. Building a room takes
// far longer than starting a task, so a room that a task has left as it found it can serve the next.
//
// The worker's side is Builder (builder.go), Room (this file) and Task (task.go), with the plan that they send
// (plan.go). The keeper's side is keeper.go, root.go and network.go. The two talk through one socket (channel.go), and
// are always the same version. A Room belongs to one goroutine at a time, except for InMemory and a Task's methods.
//
// Start reading at Builder.Open, and then at keep.
package room

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/gate"
	"forage/internal/task/proc"
	"forage/internal/task/tunnel"
)

// These are the places in a room at which a task finds its folders and Forage's commands.
const (
	topPath   = "/forage"
	WorkPath  = topPath + "/work"
	TmpPath   = topPath + "/tmp"
	ToolsPath = topPath + "/tools"
)

// Folder is a room's folder on the machine's disk. It must belong to the worker, and hold the task's Own folders.
type Folder string

// Work appears at WorkPath.
func (f Folder) Work() string { return string(f) + "/work" }

// Tmp appears at TmpPath.
func (f Folder) Tmp() string { return string(f) + "/tmp" }

// Own returns Work and Tmp, and then the folders that appear at /tmp and /var/tmp.
func (f Folder) Own() [4]string {
	return [...]string{f.Work(), f.Tmp(), string(f) + "/.tmp", string(f) + "/.var-tmp"}
}

// Room is the worker's handle on one room.
type Room struct {
	keeper  *proc.Tree
	channel *channel
	// gate and tunnel are nil unless the room has a way out of its own network.
	gate   *gate.Gate
	tunnel *tunnel.Tunnel
	shared sharedMemory
	// program is set in a trial room, for the Builder to keep.
	program *os.File
	// spoiled says that the room is closed, or that its keeper has failed.
	spoiled bool
	closing sync.Once
	stuck   error // set by Close
}

// adopt takes over the descriptors that a keeper has sent with its word that the room is ready.
func (r *Room) adopt(roles []role, files []*os.File) (err error) {
	if len(roles) != len(files) {
		closeAll(files)
		return errors.New("the worker has too many files open")
	}
	for i, file := range files {
		switch roles[i] {
		case roleLink:
			r.tunnel.ServeLink(file)
		case rolePort:
			err = errors.Join(err, r.tunnel.ServePort(file))
		case roleNames:
			err = errors.Join(err, r.tunnel.ServeNames(file))
		case roleProgram:
			r.program = file
		default:
			r.shared.files[roles[i]] = file
		}
	}
	r.shared.noteEmpty()
	return err
}

// Start runs a command in the room, with three descriptors as its standard streams. The task before it must have
// ended. A maxProcesses of 0 sets no RLIMIT_NPROC.
func (r *Room) Start(command proc.Command, streams []uintptr, maxProcesses uint64) (*Task, error) {
	r.gate.TakeDenied() // that was the last task's
	fds := make([]int, len(streams))
	for i, fd := range streams {
		fds[i] = int(fd)
	}
	err := send(r.channel, order{command, maxProcesses}, fds)
	var answer started
	if err == nil {
		answer, _, err = receive[started](r.channel)
	}
	switch {
	case err != nil:
		r.spoiled = true
		return nil, fmt.Errorf("the keeper of the task's namespaces has ended: %w", err)
	case answer.Problem != "":
		r.spoiled = true
		return nil, errors.New(answer.Problem)
	case answer.Number == 0:
		return nil, &proc.NotRunnable{Program: answer.Program, Errno: unix.Errno(answer.Errno)}
	}
	t := &Task{room: r, number: answer.Number, exited: make(chan struct{})}
	go t.await()
	return t, nil
}

// InMemory returns the bytes in the room's /dev/shm and System V IPC, and the device that has /dev/shm.
func (r *Room) InMemory() (bytes int64, device uint64) { return r.shared.bytes(), r.shared.device }

// Open reports whether the room can still start a task. It does not look for what an earlier one has left there.
func (r *Room) Open() bool {
	select {
	case <-r.keeper.Exited():
		return false
	default:
		return !r.spoiled
	}
}

// Close ends every process in the room. It fails if one does not end. It may be called again.
func (r *Room) Close() error {
	r.closing.Do(func() {
		r.spoiled = true
		r.keeper.Kill()
		select {
		case <-r.keeper.Exited(): // the kernel ends a room's first process last
			r.stuck = r.keeper.End()
		case <-time.After(proc.KillPatience):
			r.stuck = fmt.Errorf("a process below process %d did not end when killed; tell the site's admin", r.keeper.PID())
		}
		r.channel.close()
		r.shared.close()
		if r.tunnel != nil {
			r.tunnel.Close()
		}
	})
	return r.stuck
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

func asFiles(fds []int) (files []*os.File) {
	for _, fd := range fds {
		files = append(files, os.NewFile(uintptr(fd), "from a keeper's channel"))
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
