package jail

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"forage/internal/clock"
	"forage/internal/task/gate"
	"forage/internal/task/proc"
	"forage/internal/task/sandbox"
)

// A warden is started under wardenName, with its channel and its own program as these descriptors.
const (
	wardenName           = "forage-warden"
	channelFD, programFD = 3, 4
)

// A warden begins here and not in main, so that any program with a worker in it, even a test, can be one.
func init() {
	if len(os.Args) == 1 && os.Args[0] == wardenName && os.Getpid() == 1 {
		keep()
		os.Exit(0)
	}
}

// warden is the state of a warden's process.
type warden struct {
	*plan
	channel  *channel
	entrance proc.Entrance
	// gate is nil unless the jail's guard makes the task's connections.
	gate *gate.Gate
	// handed are the descriptors for the worker, and roles say what they are.
	handed []int
	roles  []role
	children
	// thread is the confined one, and inheritance is what the first task inherited from it.
	thread      int
	inheritance inheritance
	found       findings
}

// keep builds the jail and serves the worker, until that hangs up.
func keep() {
	// A task may signal its warden, and so may a batch system. Ignoring the signals would have the tasks ignore them too.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGILL, unix.SIGTRAP, unix.SIGABRT,
		unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGTERM, unix.SIGSTKFLT, unix.SIGSYS)
	_ = os.WriteFile("/proc/self/comm", []byte(wardenName), 0) // for ps
	_ = unix.Close(programFD)
	unix.CloseOnExec(channelFD)
	clock.RelaxTimers()
	go exitWithWorker()
	w := &warden{channel: newChannel(channelFD)}
	p, entrance, err := receive[plan](w.channel)
	if err != nil {
		return
	}
	w.plan, w.entrance = &p, asFiles(entrance)
	if err = w.build(); err == nil {
		err = w.confine(w.serve)
	}
	if err != nil {
		_ = send(w.channel, ready{Problem: err.Error()}, nil)
	}
}

// exitWithWorker ends the jail if the worker dies while a task runs.
func exitWithWorker() {
	for hungUp := []unix.PollFd{{Fd: channelFD, Events: unix.POLLRDHUP}}; hungUp[0].Revents == 0; {
		_, _ = unix.Poll(hungUp, -1)
	}
	os.Exit(0)
}

func (w *warden) hand(r role, fd int) { w.roles, w.handed = append(w.roles, r), append(w.handed, fd) }

func (w *warden) build() error {
	if err := w.mapAccount(); err != nil {
		return fmt.Errorf("the machine allows a user namespace but nothing in it, as Ubuntu's AppArmor does: %w", err)
	}
	if w.Walls.OwnNetwork {
		if err := w.buildNetwork(); err != nil {
			return err
		}
	}
	if err := w.buildRoot(); err != nil {
		return err
	}
	watched := map[role]string{
		roleSegments: "/proc/sysvipc/shm", roleSemaphores: "/proc/sysvipc/sem", roleQueues: "/proc/sysvipc/msg",
	}
	if holder(w.Mounts, "/dev/shm").Own {
		watched[roleShm] = "/dev/shm"
	}
	if w.WantsProgram {
		watched[roleProgram] = ToolsPath + "/forage"
	}
	for r, path := range watched {
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return fmt.Errorf("open %s: %w", path, err)
		}
		w.hand(r, fd)
	}
	if limit := uint64(w.FileBytes); limit > 0 {
		_ = unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: limit, Max: limit}) // this fails if it is lower already
	}
	return nil
}

// mapAccount gives the worker's account its own numbers in a new user namespace. The worker cannot write them for its
// child, because the worker is not dumpable.
func (w *warden) mapAccount() error {
	if w.UID == 0 {
		return nil
	}
	write := func(name, text string) error { return os.WriteFile("/proc/self/"+name, []byte(text), 0) }
	return cmp.Or(write("uid_map", fmt.Sprint(w.UID, w.UID, 1)), write("setgroups", "deny"),
		write("gid_map", fmt.Sprint(w.GID, w.GID, 1)))
}

// confine calls run on a thread that is within all of the task's walls.
func (w *warden) confine(run func() error) error {
	inner, err := sandbox.New(nil)
	if err != nil {
		return err
	}
	if w.Walls.Network == sandbox.GuardedNetwork {
		if w.gate, err = gate.New(w.Policy.Reach.Entries); err != nil {
			return err
		}
		w.gate.Redirects = w.Redirects
	}
	c := sandbox.Confinement{
		Walls: w.Walls, Devices: w.Devices, Processors: w.Processors, Gate: w.gate,
		Processes: func() []proc.Process { return proc.Descendants(os.Getpid()) },
	}
	if holder(w.Mounts, topPath).Writable {
		c.Folders = []string{WorkPath, TmpPath}
	}
	for _, m := range w.Mounts {
		if m.Own && holder(w.Mounts, m.To).Own {
			c.Folders = append(c.Folders, m.To)
		} else if m.Writable && (m.From == m.To || m.OfView) {
			c.Writable = append(c.Writable, m.To)
		}
	}
	return inner.Confine(&w.Account, c, func() error {
		if w.UID != 0 { // root's tasks lose their privileges when they change accounts
			var none [2]unix.CapUserData
			if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
				return fmt.Errorf("give up the warden's privileges: %w", err)
			}
		}
		return run()
	})
}
