package worker

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/mount"
	"forage/internal/task/jail"
	"forage/internal/task/mountcopy"
	"forage/internal/task/mountfs"
	"forage/internal/task/proc"
	"forage/internal/task/workerwire"
	"forage/job"
)

// mounted is all that shows one attempt its mounts. It belongs to the goroutine that calls run.
type mounted struct {
	view jail.View
	// layers is a folder that only the worker can enter, for all that the task writes to its mounts.
	layers string
	remote *mount.Remote
	// served is nil unless some mount is read on demand.
	served       *mountfs.FS
	environments []*mountcopy.Environment
	// copies are the writable mounts that were copied for this task alone.
	copies []*writableCopy
	// copiedBytes is the size of all copies, which does not count against the task's disk limit.
	copiedBytes int64
	// logs are the paths of those that lie in mounts.
	logs []string
	// linked are folders of the task's directory that are kept open while it runs.
	linked []*os.File
}

// writableCopy is a mount that was copied, with what it held before the task started.
type writableCopy struct {
	job.Mount
	place  string
	tree   *mountcopy.Tree
	before stamps
}

// bringMounts makes the view of a task that has a jail, and gets what has to be there before the jail is built.
func (a *attempt) bringMounts() error {
	t, m := &a.Task, &a.mounted
	if !a.walls.Jail && a.Confined && job.ShowsMounts.MissingFrom(t.NeededCapabilities()) == "" {
		return errors.New("this node has no namespaces, and so cannot show a task the paths of its home")
	} else if !a.walls.Jail {
		return nil
	}
	a.beginView()
	mounts := t.Mounts
	if a.HomeSystem {
		mounts = t.AllMounts()
	}
	if len(mounts) == 0 {
		return nil
	}
	m.layers = a.worker.newFolderName() + ".layers"
	if err := os.Mkdir(m.layers, 0o700); err != nil {
		return err
	}
	source, onDemand := a.openSource(), map[int]job.Mount{}
	for index, one := range mounts {
		var err error
		switch refusal := jail.CheckPath(one.Path); {
		case refusal != nil && (one.Kind != job.SystemMount || one.Path != "/etc"):
			return &failure{code: exitCannotRun, reason: refusal.Error()}
		case one.Kind == job.EnvironmentMount && !one.OnDemand():
			err = a.bringEnvironment(source, index, &one)
		case one.Copy == "" && a.worker.node.Load().NoFUSE == "":
			onDemand[index] = one
		case one.OnDemand():
			err = errors.New("it is too large to copy, and this node has no FUSE: " + a.worker.node.Load().NoFUSE)
		default:
			err = a.bringCopy(source, index, &one)
		}
		// A mount that is gone, or that is not for this site, is simply absent. The task may well not need it.
		if kind := mount.KindOf(err); err != nil && kind != mount.Missing && kind != mount.Denied {
			return fmt.Errorf("the mount %.200s: %w", one.Path, mountError(err))
		}
	}
	return mountError(a.serveOnDemand(source, onDemand))
}

// mountError words a failure to read a mount as the end of an attempt.
func mountError(err error) error {
	if mount.KindOf(err) == mount.Ended {
		return &ending{job.CauseRecalled, err.Error()}
	}
	return err
}

// beginView fills in all of the view but its grafts. A container has a HOME and a directory of its own.
func (a *attempt) beginView() {
	t, v := &a.Task, &a.mounted.view
	if a.walls.Contained {
		return
	}
	usable := func(path string) bool { return jail.CheckPath(path) == nil && path != "/tmp" }
	if usable(t.HomeFolder) {
		v.Home = t.HomeFolder
	}
	if t.Origin != nil && usable(t.Origin.Folder) && !a.hasLiveFolder() {
		v.Work = t.Origin.Folder
	}
	v.Symlinks = t.Symlinks
	if !a.HomeSystem {
		return
	}
	v.Symlinks = slices.Concat(t.Offer.Symlinks, v.Symlinks)
	for _, one := range t.Offer.Mounts {
		v.OwnSystem = v.OwnSystem || one.Path == "/usr"
	}
	if v.OwnSystem {
		v.Drivers = a.gpus.DriverFiles()
	}
	t.Env, a.Software.Prologue = slices.Concat(t.HomeEnv, t.Env), t.Offer.Prologue
}

// hasLiveFolder reports whether the task's directory is a mount, so that its own folder holds only its script and logs.
func (a *attempt) hasLiveFolder() bool {
	if a.Task.Origin == nil || !a.walls.Jail {
		return false
	}
	m := a.Task.MountOf(a.Task.Origin.Folder)
	return m != nil && m.Kind == job.FolderMount
}

// openSource returns the way to the task's home, which waits for as long as that or the peer is away.
func (a *attempt) openSource() mount.Source {
	a.mounted.remote = mount.NewRemote(func(context.Context) (io.ReadWriteCloser, error) {
		return a.worker.dial(a.logCtx, workerwire.Hello{Mounts: &workerwire.Call{Attempt: a.Attempt, Home: a.Home}})
	})
	source := mount.Patient(a.mounted.remote, clock.Backoff{First: a.worker.redialPeriod(), Max: 2 * time.Second})
	if shelf := a.worker.mounts.nodeShelf(); shelf != nil {
		return shelf.For(a.Home, a.Owner, a.Task.AllMounts(), source)
	}
	return source
}

// withTree calls use with a mount's tree, unless its version is the one that the caller has. It begins again if a file is
// changed meanwhile.
func (a *attempt) withTree(source mount.Source, index int, have string, use func(*mountcopy.Tree) error,
) (version string, err error) {
	if cid := a.Task.Mounts[index].Copy; cid != "" {
		if cid == have {
			return cid, nil
		}
		return cid, a.withArchive(cid, use)
	}
	const tries = 3
	for range tries {
		var reply mount.Reply
		reply, err = source.Ask(a.runCtx, mount.Request{Op: mount.Tree, Mount: index, Have: []byte(have)})
		version = string(reply.Sum)
		if err != nil || have != "" && version == have {
			break
		}
		var tree *mountcopy.Tree
		if tree, err = mountcopy.FromHome(&reply, source, index); err == nil {
			err = a.worker.mounts.inTurn(a.runCtx, a.Home, func() error { return use(tree) })
		}
		if kind := mount.KindOf(err); kind == mount.Denied {
			return "", errors.New(err.Error()) // only a part of it is closed, so it must not pass for absent
		} else if kind != mount.Changed {
			break
		}
	}
	return version, err
}

func (a *attempt) withArchive(cid string, use func(*mountcopy.Tree) error) error {
	get := &workerwire.Get{Attempt: a.Attempt, CID: cid, Home: a.Home, Owner: a.Owner}
	return a.get(get, func(r io.Reader, _ int64) error {
		tree, err := mountcopy.FromArchive(files.Cat(bufio.NewReader(r), cid))
		if err != nil {
			return err
		}
		return use(tree)
	})
}

func (a *attempt) bringEnvironment(source mount.Source, index int, one *job.Mount) error {
	// A job that is run again may have failed for want of a package, which its owner has since installed.
	sameFor := a.Attempt.Job
	if a.Attempt.Number > 1 {
		sameFor = ""
	}
	key := mountcopy.Key{Home: a.Home, Owner: a.Owner, Path: one.Path, UID: a.account.UID}
	e, err := a.worker.mounts.environments.Acquire(a.runCtx, key, sameFor, a.account,
		func(have string, unpack func(*mountcopy.Tree) error) (string, error) {
			return a.withTree(source, index, have, unpack)
		})
	if err != nil {
		return err
	}
	a.mounted.environments = append(a.mounted.environments, e)
	graft := jail.Graft{At: one.Path, From: e.Place, IsFile: e.IsFile}
	if info, statErr := os.Stat(e.Place); statErr == nil && !e.IsFile && a.worker.node.Load().NoLayers == "" {
		graft.Layer = filepath.Join(a.mounted.layers, strconv.Itoa(index))
		err = jail.MakeLayer(graft.Layer, info.Mode().Perm(), a.account.UID, a.account.GID)
	}
	a.mounted.view.Grafts = append(a.mounted.view.Grafts, graft)
	return err
}

// bringCopy copies a mount for this task alone.
func (a *attempt) bringCopy(source mount.Source, index int, one *job.Mount) error {
	folder := filepath.Join(a.mounted.layers, copiesFolder, strconv.Itoa(index))
	copied := &writableCopy{Mount: *one, place: mountcopy.Place(folder)}
	_, err := a.withTree(source, index, "", func(tree *mountcopy.Tree) error {
		copied.tree = tree
		return cmp.Or(os.MkdirAll(filepath.Dir(folder), 0o700), proc.RemoveAll(folder), tree.Unpack(a.runCtx, folder, a.account))
	})
	if err != nil {
		return err
	}
	graft := jail.Graft{At: one.Path, From: copied.place, IsFile: copied.tree.IsFile(), Writable: one.Writable}
	a.mounted.view.Grafts = append(a.mounted.view.Grafts, graft)
	a.mounted.copiedBytes += copied.tree.Size()
	if one.Writable {
		a.mounted.copies = append(a.mounted.copies, copied)
	}
	return nil
}

// These lie in the folder of layers.
const copiesFolder, servedFolder = "copies", "served"

// serveOnDemand makes the file system of the mounts that are read on demand.
func (a *attempt) serveOnDemand(source mount.Source, mounts map[int]job.Mount) error {
	if len(mounts) == 0 {
		return nil
	}
	m, layer := &a.mounted, filepath.Join(a.mounted.layers, servedFolder)
	if err := os.Mkdir(layer, 0o700); err != nil {
		return err
	}
	served, shown, err := mountfs.New(a.runCtx, mountfs.Options{
		Source: source, Mounts: mounts, HomeFolder: a.Task.HomeFolder, Layer: layer,
		Owner:  fuse.Owner{Uid: uint32(a.account.UID), Gid: uint32(a.account.GID)},
		Blocks: a.worker.mounts.blocks, System: a.worker.mounts.systemOf(a.Home),
		Failed: func(err error) { a.stop(mountError(err)) },
	})
	if err != nil {
		return err
	} else if len(shown) == 0 {
		served.Wait()
		return nil
	}
	m.served = served
	for _, one := range shown {
		// The file system itself refuses what may not be written. A read-only mount also tells programs that beforehand.
		writable := one.Writable || one.Kind == job.EnvironmentMount || job.Within(a.Task.HomeFolder, one.Path)
		m.view.Grafts = append(m.view.Grafts, jail.Graft{
			At: one.Path, From: one.Name, Served: true,
			IsFile: one.IsFile, Writable: writable,
		})
	}
	for path, isFile := range m.view.Places() {
		served.Reserve(path, isFile)
	}
	return nil
}

// serve is given the file system's descriptor when the jail is built.
func (m *mounted) serve(fd int) error { return m.served.Serve(fd) }

// abort ends every wait for the home, so that the task's processes can be killed.
func (m *mounted) abort() {
	if m.served != nil {
		m.served.Abort()
	}
}

// err returns a failure to read a mount. The task has then seen an error that is not its own doing, whatever it made of it.
func (m *mounted) err() error {
	if m.served == nil {
		return nil
	}
	return mountError(m.served.Err())
}

// releaseMounts undoes bringMounts. The task's jail must have been closed. If a process is stuck in it, the file system
// cannot end, so that is not waited for.
func (a *attempt) releaseMounts() error {
	m := &a.mounted
	if m.served != nil {
		m.served.Abort()
		go m.served.Wait()
	}
	for _, folder := range m.linked {
		_ = folder.Close()
	}
	if m.remote != nil {
		m.remote.Close()
	}
	for _, e := range m.environments {
		a.worker.mounts.environments.Release(e)
	}
	if m.layers == "" {
		return nil
	}
	return proc.RemoveAll(m.layers)
}
