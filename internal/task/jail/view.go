package jail

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"forage/job"
)

// DriversPath has the View's Drivers.
const DriversPath = ToolsPath + "/drivers"

// View is what a jail shows at the paths of the task's home. Where this machine has the same paths, the view wins.
// The zero value shows nothing.
type View struct {
	// Home is where the Folder's Home appears, and Work where its Work does. Either may be empty.
	Home, Work string
	Grafts     []Graft
	Symlinks   []job.Symlink
	// OwnSystem says that the grafts have an operating system, which replaces this machine's. Drivers are the files of
	// this machine that the task's GPUs need all the same.
	OwnSystem bool
	Drivers   []string
}

// Graft is one of a task's mounts.
type Graft struct {
	At     string
	IsFile bool
	// From is its place on this machine. With Served, that is a name at the top of the file system that the worker serves.
	From   string
	Served bool
	// Writable lets the task change From itself. With a Layer, it changes that folder's "upper" instead.
	Writable bool
	Layer    string
}

// LenderFiles are those of this machine that a task keeps in any system, since they say who it is and how names are resolved.
var LenderFiles = []string{"/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf"}

// CheckPath refuses a path at which a view may show nothing. A guard judges names by the files that its jail has, so a
// task must not be able to replace those.
func CheckPath(path string) error {
	for _, own := range LenderFiles {
		if actual, _ := filepath.EvalSymlinks(own); job.Within(own, path) || actual != "" && job.Within(actual, path) {
			return fmt.Errorf("%s cannot be mounted, since a task needs its lender's %s; name what it needs in it", path, own)
		}
	}
	return job.CheckMountPath(path)
}

// Reusable reports whether a jail with this view can be made like new after its task.
func (v *View) Reusable() bool {
	return len(v.Grafts)+len(v.Symlinks) == 0 && !strings.Contains(v.Work, "/.")
}

// Covers reports whether a path lies in the task's directory or in one of its mounts.
func (v *View) Covers(path string) bool {
	return v.Work != "" && job.Within(path, v.Work) ||
		slices.ContainsFunc(v.Grafts, func(g Graft) bool { return job.Within(path, g.At) })
}

// HasHome reports whether the Folder's Home is in sight.
func (v *View) HasHome() bool { return v.Home != "" && !v.Covers(v.Home) }

// Places returns each path on which the jail mounts something that may lie in a graft, and whether that is a file.
func (v *View) Places() map[string]bool {
	places := map[string]bool{"/var/tmp": false}
	if v.Work != "" {
		places[v.Work] = false
	}
	for _, g := range v.Grafts {
		places[g.At] = g.IsFile
	}
	if v.OwnSystem {
		for _, path := range LenderFiles {
			places[path] = true
		}
	}
	return places
}

// obstacles lists the paths of the view at which this machine has nothing to mount on. A folder of the machine that holds
// one is shown entry by entry, since nothing may be made in the folder itself.
func (v *View) obstacles() (paths []string) {
	places := v.Places()
	if v.HasHome() {
		places[v.Home] = false
	}
	for path, isFile := range places {
		actual, _ := filepath.EvalSymlinks(path)
		if info, err := os.Lstat(path); err != nil || actual != path || info.IsDir() == isFile {
			paths = append(paths, path)
		}
	}
	for _, l := range v.Symlinks {
		if target, _ := os.Readlink(l.Path); target != l.Target {
			paths = append(paths, l.Path)
		}
	}
	return paths
}

// addView adds the view's mounts and links, and drops those of the machine that it covers.
func (p *plan) addView(folder Folder, served string) {
	v := &p.View
	p.Mounts = slices.DeleteFunc(p.Mounts, func(m mount) bool { return m.From == m.To && v.Covers(m.To) })
	if v.HasHome() {
		p.Mounts = append(p.Mounts, mount{To: v.Home, From: folder.Home(), Writable: true, Own: true, OfView: true})
	}
	if v.Work != "" {
		p.Mounts = append(p.Mounts, mount{To: v.Work, From: folder.Work(), Writable: true, OfView: true})
	}
	for _, g := range v.Grafts {
		m := mount{To: g.At, From: g.From, Layer: g.Layer, Writable: g.Writable || g.Layer != "", OfView: true}
		if g.Served {
			m.From, p.Served = filepath.Join(served, g.From), served
		}
		p.Mounts = append(p.Mounts, m)
	}
	for _, driver := range v.Drivers {
		if source, err := filepath.EvalSymlinks(driver); err == nil {
			p.Mounts = append(p.Mounts, mount{To: filepath.Join(DriversPath, filepath.Base(driver)), From: source})
		}
	}
	var links []link
	for _, l := range v.Symlinks {
		if !v.Covers(l.Path) && CheckPath(l.Path) == nil {
			links = append(links, link(l))
		}
	}
	p.Links = append(links, p.Links...) // the first link at a path is the one that is made
}

// resolverFiles returns the LenderFiles that machineFiles may have left as they are.
func resolverFiles(have []file) (files []file) {
	for _, path := range LenderFiles {
		text, err := os.ReadFile(path)
		if path == "/etc/nsswitch.conf" { // the machine's may name libraries that the task's system lacks
			text, err = []byte("passwd: files\ngroup: files\nhosts: files dns\n"), nil
		}
		if err == nil && !slices.ContainsFunc(have, func(f file) bool { return f.Path == path }) {
			files = append(files, file{path, string(text)})
		}
	}
	return files
}

// MakeLayer makes the folder for a Graft's Layer, over a folder with some mode.
func MakeLayer(layer string, mode fs.FileMode, uid, gid int) error {
	upper := filepath.Join(layer, "upper")
	for _, folder := range [...]string{upper, filepath.Join(layer, "work")} {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
	}
	if err := os.Lchown(upper, uid, gid); err != nil {
		return err
	}
	return os.Chmod(upper, mode)
}
