package worker

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"time"

	"forage/internal/task/jail"
	"forage/internal/task/proc"
)

const (
	// An empty jail waits jailPatience for its user's next task. It takes none after jailLifetime, since it shows the
	// machine's folders and addresses as they were when it was built.
	jailPatience, jailLifetime = 5 * time.Second, time.Minute
	// minIdleJails is how many may wait on even the smallest machine. A larger one keeps one for each core.
	minIdleJails = 16
)

// lodgingMode lets the task's account pass through a lodging's folder to its own.
const lodgingMode = 0o755

// lodging is a jail with the folders and the cgroup that were built into it.
type lodging struct {
	*jail.Jail
	key    lodgingKey
	folder jail.Folder
	cgroup *proc.Cgroup
	// fixtures are the paths in its folders on which the admin's paths are mounted.
	fixtures []string
	// apiSocket is nil until a task has needed it.
	apiSocket *apiSocket
	emptied   emptied
	// lastWasQuick says that the last task ended at once, and printed little.
	lastWasQuick        bool
	built, taken, freed time.Time
	// etcChanged is what lastChangeOfEtc said before the jail was built.
	etcChanged time.Time
}

// emptied is the state of a lodging's folders when they were last emptied. While they stay so, they need not be measured or
// emptied again.
type emptied struct {
	seal seal
	// use is what the folders take of the disk, or nil until a task has left them alone.
	use *diskUse
	// untouched says that the task has ended, and that the seal is intact.
	untouched bool
}

// lodgingKey is all that two tasks must share in order to use one lodging in turn.
type lodgingKey struct {
	tenant tenant
	limits proc.Limits
	spec   jail.Spec
}

// jails has a worker's lodgings that are between tasks. Building one takes ten times as long as starting a task.
type jails struct {
	builder *jail.Builder

	mu   sync.Mutex
	idle []*lodging // in the order in which they were freed
}

// lodge gives a task a jail, and that jail's folders.
func (a *attempt) lodge() (err error) {
	key := lodgingKey{a.tenant(), a.limits(), jail.Spec{
		Account: *a.account, Walls: a.walls, Policy: a.Policy, Devices: a.gpus.Devices, OtherGPUs: a.gpus.Others,
		Processors: a.processors, MemoryBytes: a.Task.Memory, FileBytes: a.fileLimit(), View: a.mounted.view,
		HomePorts: a.Task.Reach, Redirects: a.reach.redirects,
	}}
	defer context.AfterFunc(a.runCtx, a.mounted.abort)()
	l := a.worker.jails.take(key)
	if l == nil {
		a.worker.jails.trim(a.worker.vacancies(), jailPatience) // an idle jail has the descriptors of an absent task
		if l, err = a.buildLodging(key); err != nil {
			return err
		}
	}
	l.taken, l.emptied.untouched = time.Now(), false
	a.lodging, a.work, a.tmp = l, l.folder.Work(), l.folder.Tmp()
	return a.serveOwnPorts()
}

func (a *attempt) buildLodging(key lodgingKey) (l *lodging, err error) {
	l = &lodging{key: key, folder: jail.Folder(a.worker.newFolderName()), built: time.Now(), cgroup: a.newCgroup()}
	l.etcChanged = lastChangeOfEtc()
	err = os.Mkdir(string(l.folder), lodgingMode)
	for _, dir := range l.folder.Own() {
		err = errors.Join(err, a.makeFolder(dir))
	}
	if err == nil {
		l.Jail, err = a.worker.jails.builder.Open(key.spec, l.folder, l.cgroup, a.mounted.serve)
	}
	if err != nil {
		return nil, errors.Join(err, a.worker.jails.demolish(l))
	}
	l.fixtures = l.contents()
	return l, nil
}

// contents lists what lies directly in the lodging's folders.
func (l *lodging) contents() (paths []string) {
	for _, dir := range l.folder.Own() {
		entries, _ := os.ReadDir(dir) // a folder that cannot be read is not kept
		for _, entry := range entries {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// take returns a waiting lodging, or nil if none has the key.
func (j *jails) take(key lodgingKey) *lodging {
	j.mu.Lock()
	defer j.mu.Unlock()
	for i, l := range slices.Backward(j.idle) {
		if l.key.tenant == key.tenant && slices.Equal(l.key.spec.Processors, key.spec.Processors) &&
			reflect.DeepEqual(&l.key, &key) && l.usable() {
			j.idle = slices.Delete(j.idle, i, i+1)
			return l
		}
	}
	return nil
}

func (l *lodging) usable() bool {
	return time.Since(l.built) < jailLifetime && l.Open() && !l.cgroup.Removed() && l.etcChanged.Equal(lastChangeOfEtc())
}

// lastChangeOfEtc tells when a file like /etc/passwd was last replaced, as by useradd. The kernel then takes each jail's own
// version of that file away.
func lastChangeOfEtc() time.Time {
	info, err := os.Stat("/etc")
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// leave takes a lodging back from a task whose processes have ended. It keeps one that it can make like new.
func (j *jails) leave(l *lodging) error {
	memory, processes := l.cgroup.Exceeded()
	inMemory, _ := l.InMemory()
	spec := &l.key.spec
	singleUse := spec.Walls.Contained || spec.Walls.Nested || !spec.View.Reusable() || len(spec.HomePorts) > 0
	if memory || processes || inMemory != 0 || singleUse || !l.usable() || !l.emptied.untouched && !l.empty() {
		return j.demolish(l)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	l.freed = time.Now()
	j.idle = append(j.idle, l)
	return nil
}

// empty removes a task's files, and reports whether the folders are as they were made.
func (l *lodging) empty() bool {
	// A task of the worker's own account can change the mode.
	if top, err := os.Lstat(string(l.folder)); err != nil || top.Mode() != fs.ModeDir|lodgingMode {
		return false
	}
	own := l.folder.Own()
	kept, sealed := l.fixtures, append(own[:], string(l.folder))
	if l.apiSocket != nil && l.apiSocket.isLikeNew() {
		kept, sealed = append(slices.Clip(kept), l.apiSocket.path), append(sealed, l.apiSocket.path)
	} else {
		l.closeAPISocket()
	}
	for _, dir := range own {
		names, untouched := entriesIfUntouched(dir, l.key.tenant)
		for _, name := range names {
			if path := filepath.Join(dir, name); !slices.Contains(kept, path) && proc.RemoveAll(path) != nil {
				return false
			}
		}
		if !untouched {
			return false
		}
	}
	l.emptied.seal.renew(sealed)
	l.emptied.use = nil
	return true
}

// checkSeal notes whether a task whose processes have ended has left the lodging as it found it.
func (l *lodging) checkSeal() bool {
	// A task can write below a fixture that nothing is mounted on, and the seal would not show that.
	wasNotCalled := l.apiSocket != nil && !l.apiSocket.called.Load()
	l.emptied.untouched = len(l.fixtures) == 0 && wasNotCalled && l.emptied.seal.isIntact(l.taken)
	return l.emptied.untouched
}

func (l *lodging) closeAPISocket() {
	if l.apiSocket != nil {
		l.apiSocket.close()
		l.apiSocket = nil
	}
}

func (j *jails) demolish(l *lodging) error {
	var stuck error
	if l.Jail != nil {
		stuck = l.Close()
	}
	l.closeAPISocket()
	memory, processes := l.cgroup.Exceeded()
	j.builder.Family.Recycle(l.cgroup, memory || processes || stuck != nil)
	return proc.RemoveAll(string(l.folder))
}

// expire demolishes the lodgings that have waited for longer than some time, and the oldest if there are too many.
func (j *jails) expire(patience time.Duration) { j.trim(max(minIdleJails, runtime.NumCPU()), patience) }

// trim is like expire, for a given number of lodgings that may wait.
func (j *jails) trim(most int, patience time.Duration) {
	j.mu.Lock()
	count := max(len(j.idle)-most, 0)
	for count < len(j.idle) && time.Since(j.idle[count].freed) >= patience {
		count++
	}
	expired := slices.Clone(j.idle[:count])
	j.idle = slices.Delete(j.idle, 0, count)
	j.mu.Unlock()
	for _, l := range expired {
		_ = j.demolish(l) // at worst its folders go with the worker
	}
}
