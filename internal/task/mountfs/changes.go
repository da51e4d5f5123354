package mountfs

import (
	"io"
	"io/fs"
	"os"
	"path"

	"forage/internal/mount"
	"forage/job"
)

// Changes lists what the task has done to its writable mounts. The list is whole only once the task has ended.
func (f *FS) Changes() (all []mount.Written) {
	f.mu.Lock()
	defer f.mu.Unlock()
	present := map[string]bool{}
	var visit func(n *node, name string)
	visit = func(n *node, name string) {
		if !n.kept || f.isThrownAway(n.in, name) || n.entry.Mode&(fs.ModeNamedPipe|fs.ModeSocket) != 0 {
			return
		}
		if n.changed {
			all, present[name] = append(all, f.describe(n, name)), true
		}
		for childName, child := range n.children {
			visit(child, path.Join(name, childName))
		}
	}
	for _, top := range f.top.children {
		if top.in.Writable {
			visit(top, top.in.Path)
		}
	}
	for name, base := range f.replaced {
		if !present[name] && f.comesBack(name) {
			all = append(all, mount.Written{Change: mount.Change{Entry: mount.Entry{Name: name}, Removed: true, Base: base}})
		}
	}
	return all
}

// comesBack reports whether the innermost mount that holds a path brings changes there back.
func (f *FS) comesBack(name string) bool {
	var in *shown
	for _, top := range f.top.children {
		if job.Within(name, top.in.Path) && (in == nil || len(top.in.Path) > len(in.Path)) {
			in = top.in
		}
	}
	return in != nil && in.Writable && !f.isThrownAway(in, name)
}

func (f *FS) describe(n *node, name string) mount.Written {
	w := mount.Written{Change: mount.Change{Entry: f.current(n), Base: f.replaced[name]}}
	origin := path.Join(n.in.Path, n.origin)
	w.Name, w.Rewritten = name, n.origin != "" && origin == name
	if n.copied {
		w.Version, w.Open = 0, func() (io.ReadCloser, error) { return os.Open(f.layerFile(n)) }
	} else if w.Mode.IsRegular() {
		w.From = origin
	}
	return w
}
