package worker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"forage/internal/task/proc"
	"forage/job"
)

const (
	// noticeableBytes is the least that counts as filling a disk.
	noticeableBytes = 1 << 20
	// maxDepth is as deep as a path can lead. Measuring takes a descriptor for each level.
	maxDepth = unix.PathMax / 2
)

// diskLimit returns the bytes that the task may use, or 0 if it has no limit.
func (a *attempt) diskLimit() int64 {
	if a.Task.Disk == 0 && a.Confined {
		return a.Policy.DefaultDisk
	}
	return a.Task.Disk
}

func (a *attempt) checkDisk(use diskUse) error {
	limit, whose, used := a.diskLimit(), "its", use.bytes
	if use.tooDeep && (limit > 0 || a.Confined) {
		return overLimit(job.DiskLimit, "the limit of %d folders within each other; see whether it copies a folder into itself",
			maxDepth)
	} else if limit == 0 || used <= limit {
		return nil
	}
	if a.Task.Disk == 0 {
		whose = "the site's default"
	}
	return overLimit(job.DiskLimit, "%s disk limit of %s, with %s in use; ask for more with --disk",
		whose, job.FormatBytes(limit), job.FormatBytes(used))
}

// watchDisk is one poll of the task's use of the disk.
func (a *attempt) watchDisk(ctx context.Context, tree processTree) error {
	use := a.measureDisk(ctx)
	if a.Confined {
		onDisk, _ := a.unnamed(tree.Processes())
		use.bytes += onDisk
	}
	a.gauge.note(job.Measures{PeakDisk: use.bytes})
	if err := a.checkDisk(use); err != nil || !a.Confined {
		return err
	}
	return a.checkFilling(use.bytes)
}

// checkFilling protects a nearly full disk. It ends this task if, of all confined tasks, it has added the most since
// the disk last had room. The task is within its own limit, so the failure counts as the site's.
func (a *attempt) checkFilling(used int64) error {
	// The verdict waits for a second look, by when the others have been measured too.
	mayBeToBlame := a.diskGrowthBytes.Load() >= noticeableBytes
	// The growth of the others is read before the free space, since a task that ends takes its files along.
	var most int64
	if mayBeToBlame {
		most = a.mostGrowthOfOthers()
	}
	var disk unix.Statfs_t
	_ = unix.Statfs(a.work, &disk) // without figures there is no floor
	free, floor := int64(disk.Bavail)*disk.Bsize, min(a.Policy.KeepFree, int64(disk.Blocks)*disk.Bsize/10)
	if free >= floor {
		a.diskBaselineBytes = used
	}
	added := used - a.diskBaselineBytes
	a.diskGrowthBytes.Store(added)
	if !mayBeToBlame || added < max(most, noticeableBytes) {
		return nil
	}
	return &ending{job.CauseSite, fmt.Sprintf("it was filling a nearly full disk, with %s in use and %s left; "+
		"ask for room with --disk",
		job.FormatBytes(used), job.FormatBytes(free))}
}

func (a *attempt) mostGrowthOfOthers() (bytes int64) {
	a.worker.mu.Lock()
	defer a.worker.mu.Unlock()
	for _, other := range a.worker.attempts {
		if other != a && other.phase != job.PhaseEnded {
			bytes = max(bytes, other.diskGrowthBytes.Load())
		}
	}
	return bytes
}

// unnamed measures the files that no walk of the task's folders finds: those that were removed while open or never had
// a name, and a jail's shared memory.
func (a *attempt) unnamed(processes []proc.Process) (onDisk, inMemory int64) {
	var scratch unix.Stat_t
	_ = unix.Stat(a.work, &scratch)
	var counted uint64 // a device that is measured as a whole
	if a.lodging != nil {
		inMemory, counted = a.lodging.InMemory()
	}
	for file, bytes := range proc.Unnamed(processes) {
		if file.Device == scratch.Dev {
			onDisk += bytes
		} else if file.Device != counted {
			inMemory += bytes
		}
	}
	return onDisk, inMemory
}

type diskUse struct {
	bytes   int64
	tooDeep bool // the walk stopped at maxDepth, so bytes is too low
}

// finalDiskUse measures what a task has left, once its processes have ended.
func (a *attempt) finalDiskUse() diskUse {
	l := a.lodging
	if l == nil || !l.checkSeal() || a.mounted.layers != "" {
		return a.measureDisk(a.logCtx)
	}
	if l.emptied.use == nil {
		l.emptied.use = new(a.measureDisk(context.Background()))
	}
	return *l.emptied.use
}

func (a *attempt) measureDisk(ctx context.Context) diskUse {
	scratch, err := openFolder(unix.AT_FDCWD, a.worker.scratch+"/.")
	if err != nil {
		return diskUse{}
	}
	defer unix.Close(scratch)
	m := measure{linked: map[uint64]bool{}, unlock: a.Confined}
	folders := []string{a.work, a.tmp}
	if a.lodging != nil {
		folders = []string{string(a.lodging.folder)}
	}
	for _, dir := range folders {
		m.folder(ctx, scratch, filepath.Base(dir), 0)
	}
	if layers := a.mounted.layers; layers != "" {
		m.folder(ctx, scratch, filepath.Base(layers), 0)
		m.bytes -= a.mounted.copiedBytes
	}
	if a.Task.Image != "" {
		m.folder(ctx, scratch, filepath.Join(filepath.Base(a.private), containerFolder), 0)
	}
	return m.diskUse
}

// measure is one walk of a task's folders. The task may change them meanwhile, so errors are skipped. It uses plain
// descriptors, because every task is measured when it ends, and os.Root makes several times as many system calls.
type measure struct {
	diskUse
	linked map[uint64]bool
	// unlock gives a folder's owner back the right to list it, so that none can hide what it holds.
	unlock bool
	// entries is room for what the kernel lists at a time.
	entries [4 << 10]byte
}

func (m *measure) folder(ctx context.Context, parent int, name string, depth int) {
	m.tooDeep = m.tooDeep || depth > maxDepth
	if m.tooDeep {
		return
	}
	folder, err := openFolder(parent, name)
	if m.unlock && errors.Is(err, fs.ErrPermission) && unlock(parent, name) {
		folder, err = openFolder(parent, name)
	}
	if err != nil {
		return
	}
	defer unix.Close(folder)
	for _, entry := range m.namesIn(folder) {
		if ctx.Err() != nil {
			break
		}
		var stat unix.Stat_t
		err := unix.Fstatat(folder, entry, &stat, unix.AT_SYMLINK_NOFOLLOW)
		if m.unlock && errors.Is(err, fs.ErrPermission) && unix.Fchmod(folder, 0o700) == nil {
			err = unix.Fstatat(folder, entry, &stat, unix.AT_SYMLINK_NOFOLLOW)
		}
		if err != nil {
			continue
		}
		if !m.linked[stat.Ino] {
			m.bytes += max(stat.Blocks, 1) * 512 // an empty file takes an inode
		}
		if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			m.folder(ctx, folder, entry, depth+1)
		} else if stat.Nlink > 1 {
			m.linked[stat.Ino] = true
		}
	}
}

func (m *measure) namesIn(folder int) (names []string) {
	for {
		n, err := unix.ReadDirent(folder, m.entries[:])
		if err != nil || n == 0 {
			return names
		}
		_, _, names = unix.ParseDirent(m.entries[:n], -1, names)
	}
}

// folderOnly keeps an open from following a link, or waiting at a pipe, that has taken a folder's place.
const folderOnly = unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

func openFolder(parent int, name string) (int, error) {
	return unix.Openat(parent, name, unix.O_RDONLY|folderOnly, 0)
}

// unlock reports whether it has given a folder's owner all rights to it.
func unlock(parent int, name string) bool {
	folder, err := unix.Openat(parent, name, unix.O_PATH|folderOnly, 0)
	if err != nil {
		return false
	}
	defer unix.Close(folder)
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(folder), 0o700) == nil
}
