package jail

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/gate"
	"forage/internal/task/proc"
	"forage/internal/task/sandbox"
	"forage/internal/task/tunnel"
	"forage/internal/task/workerwire"
)

// Spec describes a jail. Tasks of one user whose specs are deeply equal can use one jail in turn.
type Spec struct {
	Account sandbox.Account
	// With Walls.Contained, the jail keeps the machine's files, since a container's runtime builds a root of its own.
	Walls  sandbox.Walls
	Policy workerwire.Policy
	// Devices are those of the task's GPUs, and OtherGPUs those that it must not open.
	Devices, OtherGPUs []string
	Processors         []int
	View               View
	// MemoryBytes is the machine's memory as the task sees it, and FileBytes the largest file that it can write.
	// A value of 0 sets no limit.
	MemoryBytes, FileBytes int64
	// HomePorts are listened on in a network of its own. Redirects is for the gate of its guard.
	HomePorts []uint16
	Redirects map[uint16]uint16
}

// Builder makes a worker's jails. Once Examine has returned, it is safe for concurrent use.
type Builder struct {
	Family  *proc.Family
	Sandbox *sandbox.Sandbox
	// Tools are the files and folders that appear in ToolsPath, under their own names.
	Tools []string
	// Dir is a folder that the builder may make and use.
	Dir string

	// program is the worker's own program. Unless the worker is root, it is opened through a read-only mount: a task can
	// name its warden's program as /proc/self/exe, and could otherwise change the mode of the site's copy of Forage.
	program *os.File
}

// Examine fills in what kind of jail the node can make, by making one. It needs the node's other fields to be filled in.
func (b *Builder) Examine(node *workerwire.Node) {
	const nobody = 65534
	spec := Spec{Account: sandbox.Account{Name: "trial", UID: os.Getuid(), GID: os.Getegid()}}
	if spec.Account.UID == 0 {
		spec.Account.UID, spec.Account.GID = nobody, nobody
	}
	// Each failure rules out the most demanding part, until a jail works.
	for _, reason := range [...]*string{&node.NoTunnel, &node.NoOwnNetwork, &node.NoJails} {
		spec.Policy = workerwire.Policy{}
		if node.NoOwnNetwork == "" {
			spec.Policy = workerwire.Policy{NoNetwork: true, Reach: &workerwire.Reach{}}
		}
		spec.Walls, _ = sandbox.Choose(node, &spec.Policy, sandbox.Situation{}) // the policy asks only for what may still work
		err := b.try(spec, node)
		if err == nil {
			return
		}
		*reason = err.Error()
	}
}

// Stage is an empty folder. A warden builds the root on top of it, where no other process sees that. A container's runtime
// finds the task's mounts there.
func (b *Builder) Stage() string { return filepath.Join(b.Dir, "stage") }

// served is the empty folder on which a warden mounts the file system that the worker serves.
func (b *Builder) served() string { return filepath.Join(b.Dir, "served") }

// try builds one jail, and sets the program for all later ones.
func (b *Builder) try(spec Spec, node *workerwire.Node) error {
	folder := Folder(filepath.Join(b.Dir, "trial"))
	layer := filepath.Join(b.Dir, "layer")
	defer func() { _ = proc.RemoveAll(layer) }() // at worst it goes with the worker
	err := errors.Join(os.MkdirAll(b.Stage(), 0o755), os.MkdirAll(b.served(), 0o755), MakeLayer(layer, 0o700, os.Geteuid(), -1))
	for _, own := range folder.Own() {
		err = errors.Join(err, os.MkdirAll(own, 0o755))
	}
	if err != nil {
		return err
	}
	p, j, err := b.plan(spec, folder)
	if err != nil {
		return err
	}
	own, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	p.WantsProgram, p.Probe = os.Geteuid() != 0, layer
	if err := j.start(b.Family, own, p, nil); err != nil {
		return errors.Join(err, own.Close())
	}
	b.program, node.NoFUSE, node.NoLayers = own, j.found.NoFUSE, j.found.NoLayers
	if p.WantsProgram {
		defer own.Close()
		b.program = j.program
		running, _ := own.Stat()
		if installed, _ := j.program.Stat(); !os.SameFile(running, installed) {
			err = errors.New("the worker's program has been replaced, so it must be started again")
		}
	}
	return errors.Join(err, j.Close())
}

// Close releases what the builder has opened.
func (b *Builder) Close() { _ = b.program.Close() }

// Open builds a jail. Its tasks start in the cgroup, which may be nil. If the view has a graft that is served, serve is
// given the descriptor of that file system.
func (b *Builder) Open(spec Spec, folder Folder, cgroup *proc.Cgroup, serve func(fd int) error) (*Jail, error) {
	entrance, err := cgroup.OpenEntrance()
	if err != nil {
		return nil, err
	}
	defer entrance.Close() // the warden gets its own
	p, j, err := b.plan(spec, folder)
	if err == nil {
		j.serve = serve
		err = j.start(b.Family, b.program, p, entrance)
	}
	if err != nil {
		return nil, fmt.Errorf("make the task's namespaces: %w", err)
	}
	return j, nil
}

// plan returns what a warden must build, and a jail that has no warden yet.
func (b *Builder) plan(spec Spec, folder Folder) (*plan, *Jail, error) {
	p, j := &plan{Spec: spec, Stage: b.Stage()}, &Jail{shared: sharedMemory{files: map[role]*os.File{}}}
	if spec.Walls.Contained {
		b.prepareForRuntime(p, folder)
	} else if err := b.furnish(p, folder); err != nil {
		return nil, nil, err
	}
	if spec.Walls.Network == sandbox.TunnelledNetwork {
		var err error
		if j.gate, err = gate.New(spec.Policy.Reach.Entries); err != nil {
			return nil, nil, err
		}
		j.tunnel = tunnel.Open(j.gate)
		p.Network = networkPlan{Node: j.gate.Node(), Services: j.gate.Services()}
		for _, port := range spec.HomePorts {
			p.Network.HomePorts = append(p.Network.HomePorts, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port))
		}
		// The job's own choice of a port comes before a service that the admin offers there.
		p.Network.Services = slices.DeleteFunc(p.Network.Services, func(at netip.AddrPort) bool {
			return slices.Contains(p.Network.HomePorts, at)
		})
		j.served = slices.Concat(p.Network.Services, p.Network.HomePorts)
	}
	return p, j, nil
}

// start gives the jail a warden, and waits until that has carried out the plan.
func (j *Jail) start(family *proc.Family, program *os.File, p *plan, entrance proc.Entrance) error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_ = unix.SetNonblock(ends[0], true) // so that waiting for a task holds no thread
	j.channel = newChannel(ends[0])
	attr := &syscall.ProcAttr{
		// A warden has little to do, and each of Go's threads counts against the account's limit.
		Dir: "/", Env: []string{"GOMAXPROCS=1", "GORACE=" + os.Getenv("GORACE")}, Sys: namespaces(p.Walls.OwnNetwork),
		Files: []uintptr{closed, closed, uintptr(unix.Stderr), channelFD: uintptr(ends[1]), programFD: program.Fd()},
	}
	j.warden, err = family.Start(fmt.Sprint("/proc/self/fd/", programFD), []string{wardenName}, attr, "none", nil)
	_ = unix.Close(ends[1])
	if err != nil {
		j.channel.close()
		return explainRefusal(err)
	}
	p.UID, p.GID = os.Geteuid(), os.Getegid()
	if err := j.awaitReady(p, entrance); err != nil {
		return errors.Join(err, j.Close())
	}
	return nil
}

// closed stands for a standard stream that a warden does without. Go opens /dev/null in its place.
const closed = ^uintptr(0)

func (j *Jail) awaitReady(p *plan, entrance proc.Entrance) error {
	const patience = time.Minute // a file system that does not answer can hold up a mount
	if err := send(j.channel, p, descriptors(entrance)); err != nil {
		return err
	}
	_ = j.channel.socket.SetReadDeadline(time.Now().Add(patience))
	defer func() { _ = j.channel.socket.SetReadDeadline(time.Time{}) }()
	answer, fds, err := receive[ready](j.channel)
	if err == nil && slices.Equal(answer.Roles, []role{roleFUSE}) && len(fds) == 1 {
		if err := j.serve(fds[0]); err != nil {
			return fmt.Errorf("serve the task's mounts: %w", err)
		}
		answer, fds, err = receive[ready](j.channel)
	}
	if err != nil {
		return fmt.Errorf("their warden did not answer: %w", err)
	} else if answer.Problem != "" {
		return errors.New(answer.Problem)
	}
	j.found = answer.Found
	return j.adopt(answer.Roles, asFiles(fds))
}

// namespaces describes the start of a warden. Root needs no user namespace, and its tasks then see every file's true owner.
func namespaces(ownNetwork bool) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC}
	if ownNetwork {
		attr.Cloneflags |= unix.CLONE_NEWNET
	}
	if os.Geteuid() != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		// An overlay works with its maker's rights, and closes its own work folder to everyone. In this namespace, the right to
		// pass over permissions holds only for the account's own files.
		attr.AmbientCaps = []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE, unix.CAP_DAC_OVERRIDE,
		}
	}
	return attr
}

// explainRefusal names the settings by which a machine usually forbids namespaces.
func explainRefusal(err error) error {
	switch {
	case errors.Is(err, unix.ENOSPC):
		return errors.New("a sysctl user.max_*_namespaces is 0, or used up")
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.EACCES):
		return errors.New("a container, AppArmor or the sysctl kernel.unprivileged_userns_clone forbids them")
	}
	return err
}
