package job

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// These are the capabilities that a World can need of a lender.
const (
	// KeepsTimes lenders give the files of a submit folder their times.
	KeepsTimes Capabilities = "times"
	// ShowsMounts lenders can put files at the home's own paths, which takes namespaces.
	ShowsMounts Capabilities = "mounts"
	// ReadsOnDemand lenders need not copy a mount before its task starts, which takes FUSE.
	ReadsOnDemand Capabilities = "fuse"
)

// HomeSystemsAttribute is true of the nodes that can run a task in its home's system.
const HomeSystemsAttribute = "home_systems"

const maxMounts, maxSymlinks, maxPatterns = 200, 1000, 1000

// World is what a job takes along from its home besides its inputs, so that it finds things where it would at home.
// The zero value takes nothing along.
type World struct {
	Mounts []Mount `cbor:"1,keyasint,omitempty" json:"mounts,omitempty"`
	// Symlinks are the links of the home by which the job reaches its mounts and its folder.
	Symlinks []Symlink `cbor:"2,keyasint,omitempty" json:"symlinks,omitempty"`
	// Origin is set for a script, which takes its submit folder along.
	Origin *Origin `cbor:"3,keyasint,omitempty" json:"origin,omitempty"`
	// HomeFolder is the owner's HOME. At a lender it is empty but for the mounts in it, and for Startup.
	HomeFolder string `cbor:"4,keyasint,omitempty" json:"home_folder,omitempty"`
	// Startup, if set, stands in for the owner's ~/.bashrc at a lender.
	Startup string `cbor:"5,keyasint,omitempty" json:"startup,omitempty"`
	// HomeEnv are variables that make sense only in the home's system, such as those that say which modules are loaded.
	HomeEnv []string `cbor:"6,keyasint,omitempty" json:"home_env,omitempty"`
	// System chooses whose operating system and modules a task runs in. If it is empty, SystemNeeds decide.
	System      System      `cbor:"7,keyasint,omitempty" json:"system,omitempty"`
	SystemNeeds SystemNeeds `cbor:"8,keyasint,omitzero"  json:"system_needs,omitzero"`
	// Offer is the home's system, if the job may use it. The home sets it.
	Offer *SystemOffer `cbor:"9,keyasint,omitempty" json:"system_offer,omitempty"`
	// StartsContainers says that the command runs Apptainer by itself.
	StartsContainers bool `cbor:"10,keyasint,omitempty" json:"starts_containers,omitempty"`
}

// Mount is a file or folder of the home that a task sees at the same path, wherever it runs.
type Mount struct {
	// Path is absolute, and has no link in it.
	Path string `cbor:"1,keyasint" json:"path"`
	// Writable brings the task's changes back.
	Writable bool      `cbor:"2,keyasint,omitempty" json:"writable"`
	Kind     MountKind `cbor:"3,keyasint,omitempty" json:"kind,omitempty"`
	// Sites, if given, are the only lenders that may read it.
	Sites []string `cbor:"4,keyasint,omitempty" json:"sites,omitempty"`
	// Omit has patterns, as in a .dockerignore, for what a task does not see of it.
	Omit []string `cbor:"5,keyasint,omitempty" json:"omit,omitempty"`
	// Size is what it held at submit, if that is little enough to copy. With 0 it can only be read on demand.
	Size int64 `cbor:"6,keyasint,omitempty" json:"size_bytes,omitempty"`
	// Inode tells a node of the home whether what it has at Path is this, or only has the same name.
	Inode uint64 `cbor:"7,keyasint,omitempty" json:"inode,omitempty,string"`
	// Copy, if set, is the CID of the input that holds it as it was at submit. The home does not serve it then.
	Copy string `cbor:"8,keyasint,omitempty" json:"copy,omitempty"`
}

// MountKind says what a mount is for, which decides how it reaches a task.
type MountKind string

// The kinds of mount.
const (
	DataMount        MountKind = ""            // read on demand
	EnvironmentMount MountKind = "environment" // copied to a node once; a task's changes to it are thrown away
	FolderMount      MountKind = "folder"      // a submit folder that is read on demand, and not as it was at submit
	SystemMount      MountKind = "system"      // read on demand, and the same for all of the home's users
)

// Symlink is a symbolic link.
type Symlink struct {
	Path   string `cbor:"1,keyasint" json:"path"`
	Target string `cbor:"2,keyasint" json:"target"`
}

// Origin describes the folder that a script was submitted from.
type Origin struct {
	// Folder is where a task's directory appears, wherever that is possible. Inode is as in a Mount.
	Folder string `cbor:"1,keyasint"           json:"folder"`
	Inode  uint64 `cbor:"2,keyasint,omitempty" json:"inode,omitempty,string"`
	// NeedsPaths says that the script relies on the home's paths, and NeedsTimes that it compares the times of files.
	NeedsPaths bool `cbor:"3,keyasint,omitempty" json:"needs_paths,omitempty"`
	NeedsTimes bool `cbor:"4,keyasint,omitempty" json:"needs_times,omitempty"`
	// InPlaceAtHome lets a task at home run in Folder itself, as it would under a batch system.
	InPlaceAtHome bool `cbor:"5,keyasint,omitempty" json:"in_place_at_home,omitempty"`
	// Program, if set, runs the script's own file in Folder, since the script looks for other files beside itself.
	Program []string `cbor:"6,keyasint,omitempty" json:"program,omitempty"`
	// Linked are the links in Folder that lead out of it, and were taken along as the files or folders that they name.
	Linked []string `cbor:"7,keyasint,omitempty" json:"linked,omitempty"`
}

// System names whose operating system and modules a task runs in.
type System string

// The systems that a job can insist on.
const (
	HomeSystem   System = "home"
	LenderSystem System = "lender"
)

// SystemNeeds are what a script uses of a system. A lender that does not advertise them all runs it in the home's.
type SystemNeeds struct {
	Modules  []string `cbor:"1,keyasint,omitempty" json:"modules,omitempty"`
	Programs []string `cbor:"2,keyasint,omitempty" json:"programs,omitempty"`
}

// SystemOffer is the part of its system that a home lets a task take along.
type SystemOffer struct {
	Mounts   []Mount   `cbor:"1,keyasint"           json:"mounts"`
	Symlinks []Symlink `cbor:"2,keyasint,omitempty" json:"symlinks,omitempty"`
	// Prologue takes the place of the lender's.
	Prologue string `cbor:"3,keyasint,omitempty" json:"prologue,omitempty"`
	// Condition is a CEL expression, which holds for the nodes that can run this system.
	Condition string `cbor:"4,keyasint" json:"condition"`
}

// Within reports whether a clean path is a folder, or lies below it.
func Within(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, strings.TrimSuffix(folder, "/")+"/")
}

// AllMounts lists the job's own mounts, and then those of the home's system. A lender names a mount by its place here.
func (w *World) AllMounts() []Mount {
	if w.Offer == nil {
		return w.Mounts
	}
	return slices.Concat(w.Mounts, w.Offer.Mounts)
}

// MountOf returns the innermost of the job's own mounts that holds a clean path, or nil.
func (w *World) MountOf(path string) (found *Mount) {
	for i := range w.Mounts {
		if m := &w.Mounts[i]; Within(path, m.Path) && (found == nil || len(m.Path) > len(found.Path)) {
			found = m
		}
	}
	return found
}

// WritesTo reports whether changes at a path come back through a mount.
func (w *World) WritesTo(name string) bool {
	m := w.MountOf(name)
	return m != nil && m.Writable && path.Clean(name) == name
}

// WritesToMounts reports whether any mount is writable.
func (w *World) WritesToMounts() bool {
	return slices.ContainsFunc(w.Mounts, func(m Mount) bool { return m.Writable })
}

// OnDemand reports whether a mount is too large to copy.
func (m *Mount) OnDemand() bool { return m.Size == 0 && m.Copy == "" }

// NeededCapabilities returns those without which a lender would run the job wrongly.
func (w *World) NeededCapabilities() Capabilities {
	var needed []string
	need := func(when bool, c Capabilities) {
		if when {
			needed = append(needed, string(c))
		}
	}
	origin, always := cmp.Or(w.Origin, &Origin{}), w.System == HomeSystem
	need(origin.NeedsTimes, KeepsTimes)
	need(len(w.Mounts) > 0 || origin.NeedsPaths || w.StartsContainers || w.Startup != "" || always, ShowsMounts)
	need(always || slices.ContainsFunc(w.Mounts, func(m Mount) bool { return m.OnDemand() }), ReadsOnDemand)
	return NewCapabilities(needed...)
}

// texts lists every text in the world, for Task.Size.
func (w *World) texts() []string {
	texts := slices.Concat(w.HomeEnv, w.SystemNeeds.Modules, w.SystemNeeds.Programs)
	links := w.Symlinks
	if w.HomeFolder != "" || w.Startup != "" || w.System != "" {
		texts = append(texts, w.HomeFolder, w.Startup, string(w.System))
	}
	if o := w.Origin; o != nil {
		texts = slices.Concat(texts, o.Program, o.Linked, []string{o.Folder})
	}
	if o := w.Offer; o != nil {
		texts, links = append(texts, o.Prologue, o.Condition), slices.Concat(links, o.Symlinks)
	}
	for _, m := range w.AllMounts() {
		texts = append(append(append(texts, m.Path, string(m.Kind), m.Copy), m.Sites...), m.Omit...)
	}
	for _, link := range links {
		texts = append(texts, link.Path, link.Target)
	}
	return texts
}

// reservedPaths are each node's own, or hold Forage's tools there.
var reservedPaths = []string{"/proc", "/sys", "/dev", "/run", "/forage"}

// CheckMountPath says why a lender could not show anything of the home's at a path.
func CheckMountPath(name string) error {
	switch {
	case !path.IsAbs(name) || path.Clean(name) != name || strings.ContainsRune(name, 0) || len(name) > maxPathBytes:
		return fmt.Errorf("%.200q cannot be mounted; give an absolute path of up to %d bytes, with no . or .. in it",
			name, maxPathBytes)
	case name == "/":
		return errors.New("/ cannot be mounted, since a task needs its lender's /proc and /dev; name the folders in it")
	case slices.ContainsFunc(reservedPaths, func(reserved string) bool { return Within(name, reserved) }):
		return fmt.Errorf("%.200s cannot be mounted, since each machine has its own; move it to an ordinary folder", name)
	}
	return nil
}

func (m *Mount) validate() error {
	switch {
	case !slices.Contains([]MountKind{DataMount, EnvironmentMount, FolderMount, SystemMount}, m.Kind):
		return fmt.Errorf("%.80q is no kind of mount; leave the kind out, or use environment", m.Kind)
	case m.Writable && (m.Kind == EnvironmentMount || m.Kind == SystemMount):
		return fmt.Errorf("changes to the %s %.200s cannot come back; mount it as data", m.Kind, m.Path)
	case m.Size < 0 || m.Size > maxBytes || len(m.Omit) > maxPatterns || len(m.Sites) > maxSites:
		return fmt.Errorf("the mount %.200s has a size out of range, or over %d patterns or sites", m.Path, maxPatterns)
	}
	return CheckMountPath(m.Path)
}

func (t *Task) validateWorld() error {
	mounts, links := t.AllMounts(), t.Symlinks
	if t.Offer != nil {
		links = slices.Concat(links, t.Offer.Symlinks)
	}
	switch {
	case len(mounts) > maxMounts || len(links) > maxSymlinks:
		return fmt.Errorf("the job has %d mounts and %d links to them, and the limits are %d and %d; mount a folder above them",
			len(mounts), len(links), maxMounts, maxSymlinks)
	case len(t.Mounts) > 0 && t.Nodes > 1 && t.Dir == "":
		return errors.New("a task of several nodes cannot have mounts; add --in-place to run it at home, or use --input")
	case !slices.Contains([]System{"", HomeSystem, LenderSystem}, t.System):
		return fmt.Errorf("%.80q is no system; use home or lender", t.System)
	case t.System == HomeSystem && (t.Nodes > 1 || t.Image != ""):
		return errors.New("only a task of one node and with no image can run in the home's system; drop --system home")
	case t.Origin != nil && !path.IsAbs(t.Origin.Folder):
		return fmt.Errorf("the submit folder %.200q must be an absolute path", t.Origin.Folder)
	}
	for i, m := range mounts {
		if err := m.validate(); err != nil {
			return err
		}
		switch {
		case (m.Kind == SystemMount) != (i >= len(t.Mounts)):
			return fmt.Errorf("only a site's admin can offer %.200s as part of its system; leave the kind out", m.Path)
		case i < len(t.Mounts) && slices.ContainsFunc(mounts[:i], func(other Mount) bool { return other.Path == m.Path }):
			return fmt.Errorf("%.200s is mounted twice; keep one", m.Path)
		case m.Copy != "" && !slices.ContainsFunc(t.Inputs, func(input Input) bool { return input.CID == m.Copy }):
			return fmt.Errorf("the copy of %.200s is none of the job's inputs", m.Path)
		}
	}
	for _, link := range links {
		if CheckMountPath(link.Path) != nil || link.Target == "" || strings.ContainsRune(link.Target, 0) {
			return fmt.Errorf("a lender cannot have a link from %.200q to %.200q; name the path that it leads to", link.Path, link.Target)
		}
	}
	return nil
}
