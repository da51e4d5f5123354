package jail

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	mounts "forage/internal/mount"
	"forage/internal/task/gate"
	"forage/internal/task/sandbox"
	"forage/job"
)

// plan is all that a warden is told. The worker decides everything, and the warden only carries it out.
type plan struct {
	Spec
	// UID and GID are the worker's own.
	UID, GID int
	// WantsProgram asks for Forage's program as the jail shows it.
	WantsProgram bool
	Stage        string
	// Served, if set, is the folder on which to mount the file system that the worker serves.
	Served string
	// Probe, if set, is a layer with which to try what kinds of mount the node has.
	Probe string
	// Mounts are in the order in which they must be made.
	Mounts []mount
	Links  []link
	// Files replace those of the machine.
	Files []file
	// Covered are sockets that would be in sight, and must not be.
	Covered []string
	Network networkPlan
}

// mount puts the machine's real path From at To, or else a new file system of some Type.
type mount struct {
	To, From      string
	Type, Options string
	Writable      bool
	// Own marks a mount whose top belongs to the task.
	Own bool
	// OfView marks a mount of the View, and Layer is as in a Graft.
	OfView bool
	Layer  string
}

type link struct{ Path, Target string }

type file struct{ Path, Text string }

type networkPlan struct {
	Node gate.Node
	// Services are the node's ports that the tunnel leads to.
	Services []netip.AddrPort
	// HomePorts lead to the task's home.
	HomePorts []netip.AddrPort
}

// skeleton is a small file system that holds only the places of other mounts.
func skeleton(at string) mount { return mount{To: at, Type: "tmpfs", Options: "mode=755,size=16m"} }

// furnish adds all that the jail's root holds.
func (b *Builder) furnish(p *plan, folder Folder) error {
	p.addOwn(folder)
	for _, tool := range b.Tools {
		if source, err := filepath.EvalSymlinks(tool); err == nil {
			p.Mounts = append(p.Mounts, mount{To: filepath.Join(ToolsPath, filepath.Base(tool)), From: source})
		}
	}
	readable, obstacles := slices.Concat(sandbox.PlainDevices, p.Devices), p.View.obstacles()
	if p.Walls.Nested {
		readable = append(readable, "/dev/fuse")
	}
	if !p.View.OwnSystem {
		readable = append(readable, sandbox.SystemPaths...)
	}
	for _, path := range p.Policy.Writable {
		p.show(b.Sandbox, path, true, obstacles)
	}
	for _, path := range append(readable, p.Policy.Readable...) {
		p.show(b.Sandbox, path, false, obstacles)
	}
	if err := p.dropClosed(); err != nil {
		return err
	}
	p.addView(folder, b.served())
	p.arrange()
	p.Files = p.machineFiles()
	if p.View.OwnSystem {
		p.Files = append(p.Files, resolverFiles(p.Files)...)
	}
	// A read-only mount does not keep a task from connecting to a socket. Those of the worker's other tasks are hidden anyway.
	p.Covered = namedSockets(filepath.Dir(string(folder)) + "/")
	return nil
}

// prepareForRuntime adds what a container's runtime needs beside the machine's own files: the task's mounts, below the stage.
func (b *Builder) prepareForRuntime(p *plan, folder Folder) {
	p.Mounts = []mount{skeleton("/")}
	p.hideOtherGPUs(b.Sandbox)
	p.addView(folder, b.served())
	p.arrange()
}

// hideOtherGPUs gives a container's runtime a /dev without the GPUs of others, since the runtime passes on all that it finds.
func (p *plan) hideOtherGPUs(s *sandbox.Sandbox) {
	if len(p.Devices) == 0 || len(p.OtherGPUs) == 0 {
		return
	}
	p.Mounts = append(p.Mounts, skeleton("/dev"))
	for _, part := range s.RealParts("/dev", p.OtherGPUs...) {
		p.Mounts = append(p.Mounts, mount{To: part, From: part})
	}
	p.addLinksIn("/dev")
}

// addOwn adds what is the task's alone.
func (p *plan) addOwn(folder Folder) {
	own := func(from, to string) mount { return mount{To: to, From: from, Writable: true, Own: true} }
	shm := mount{To: "/dev/shm", Type: "tmpfs", Options: "mode=1777,nr_inodes=65536", Writable: true, Own: true}
	if p.MemoryBytes > 0 {
		shm.Options += fmt.Sprint(",size=", p.MemoryBytes)
	}
	folders := folder.Own()
	p.Mounts = []mount{
		skeleton("/"), skeleton(ToolsPath), shm, own(folders[2], "/tmp"), own(folders[3], "/var/tmp"),
		{To: "/proc", Type: "proc", Writable: true},
		{To: "/dev/pts", Type: "devpts", Options: "newinstance,ptmxmode=666,mode=600,max=256", Writable: true},
	}
	// Programs rename files from TMPDIR to their directory, which works only within one mount. But the task must not be
	// able to put a link in place of either, so the folder above them can be writable only if something else protects it.
	if p.Account.Credential() != nil || p.Walls.Landlock > 0 {
		p.Mounts = append(p.Mounts, mount{To: topPath, From: string(folder), Writable: true})
	} else {
		p.Mounts = append(p.Mounts, own(folder.Work(), WorkPath), own(folder.Tmp(), TmpPath))
	}
	// The machine's /sys would list the wrong interfaces. Runtimes read their limits from the cgroups.
	const cgroups = "/sys/fs/cgroup"
	if _, err := os.Stat(cgroups); p.Walls.OwnNetwork && err == nil {
		p.Mounts = append(p.Mounts, mount{To: "/sys", Type: "sysfs"}, mount{To: cgroups, From: cgroups})
	} else {
		p.Mounts = append(p.Mounts, mount{To: "/sys", From: "/sys"})
	}
	p.Links = []link{
		{"/dev/ptmx", "pts/ptmx"},
		{"/dev/fd", "/proc/self/fd"},
		{"/dev/stdin", "fd/0"},
		{"/dev/stdout", "fd/1"},
		{"/dev/stderr", "fd/2"},
	}
}

// show adds the parts of one of the machine's paths that are not hidden, at their real places, and the links that lead there.
// It leaves the obstacles out.
func (p *plan) show(s *sandbox.Sandbox, path string, writable bool, obstacles []string) {
	actual, _ := filepath.EvalSymlinks(path)
	inside := slices.DeleteFunc(slices.Clone(obstacles), func(o string) bool { return actual == "" || !job.Within(o, actual) })
	parts := s.RealParts(path, inside...)
	if len(parts) == 0 {
		return
	}
	top := p.addLinksTo(path)
	split := map[string]bool{} // the folders that are shown entry by entry, because they hold a hidden path
	for _, part := range parts {
		taken := slices.ContainsFunc(p.Mounts, func(m mount) bool { return m.To == part }) || part == "/dev"
		reserved := job.Within(part, "/proc") || job.Within(part, "/sys") || job.Within(part, topPath)
		if !reserved && (writable || !taken) {
			p.Mounts = append(p.Mounts, mount{To: part, From: part, Writable: writable})
		}
		for folder := part; folder != top && !split[filepath.Dir(folder)] && folder != "/"; folder = filepath.Dir(folder) {
			split[filepath.Dir(folder)] = true
			p.addLinksIn(filepath.Dir(folder))
		}
	}
}

// addLinksTo adds each link that is met on the way along a path, and returns the real path at its end.
func (p *plan) addLinksTo(path string) string {
	actual, links := mounts.Resolve(path)
	for _, l := range links {
		p.Links = append(p.Links, link(l))
	}
	return actual
}

func (p *plan) addLinksIn(folder string) {
	entries, _ := os.ReadDir(folder) // it has just been read for its parts
	for _, entry := range entries {
		if entry.Type() == fs.ModeSymlink {
			p.addLinksTo(filepath.Join(folder, entry.Name()))
		}
	}
}

// dropClosed leaves out what lies behind a folder that is closed to the task's account. The folders that a warden makes
// on the way to a mount are open to all.
func (p *plan) dropClosed() error {
	closed := func(path string) bool {
		_, err := os.Lstat(path)
		return errors.Is(err, fs.ErrPermission)
	}
	return p.Account.Do(func() error {
		p.Mounts = slices.DeleteFunc(p.Mounts, func(m mount) bool { return m.From == m.To && closed(m.From) })
		p.Links = slices.DeleteFunc(p.Links, func(l link) bool { return closed(l.Path) })
		return nil
	})
}

// arrange puts each mount after those that it lies in, and drops those that would add nothing.
func (p *plan) arrange() {
	slices.SortStableFunc(p.Mounts, func(a, b mount) int { return cmp.Compare(len(a.To), len(b.To)) })
	var arranged []mount
	for _, m := range p.Mounts {
		outer := holder(arranged, m.To)
		if outer.From == outer.To && m.From == m.To && outer.From != "" && (outer.Writable || !m.Writable) {
			continue
		}
		// The folders on the way must not be the task's, or it could move the mount, or leave files there for the next task.
		// The hidden folders of its HOME are an exception, since programs expect to write there.
		first, _, deeper := strings.Cut(strings.TrimPrefix(m.To, outer.To+"/"), "/")
		if outer.Own && m.To != outer.To && deeper && (!outer.OfView || first[0] != '.') {
			arranged = append(arranged, skeleton(filepath.Join(outer.To, first)))
		}
		arranged = append(arranged, m)
	}
	p.Mounts = arranged
}

// holder returns the mount in which a path lies, among some that are arranged.
func holder(mounts []mount, path string) mount {
	for _, m := range slices.Backward(mounts) {
		if job.Within(path, m.To) {
			return m
		}
	}
	return mount{}
}

// namedSockets lists the absolute paths under which the Unix sockets of the machine's network were made, except those
// with a prefix. It looks at none of them, since one may lie on a file system that does not answer.
func namedSockets(except string) (paths []string) {
	table, err := os.Open("/proc/net/unix")
	if err != nil { // a kernel without it has no such sockets
		return nil
	}
	defer table.Close()
	for lines := bufio.NewScanner(table); lines.Scan(); {
		line := lines.Bytes()
		if space := bytes.Index(line, []byte(" /")); space >= 0 && !bytes.HasPrefix(line[space+1:], []byte(except)) {
			paths = append(paths, string(line[space+1:]))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
