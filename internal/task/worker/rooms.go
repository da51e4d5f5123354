package worker

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"time"

	"forage/internal/task/proc"
	"forage/internal/task/room"
)

const (
	// An empty room waits roomPatience for its user's next task. It takes none after roomLifetime, since it shows the
	// machine's folders and addresses as they were when it was built.
	roomPatience, roomLifetime = 5 * time.Second, time.Minute
	// minIdleRooms is how many may wait on even the smallest machine. A larger one keeps one for each core.
	minIdleRooms = 16
)

// lodgingMode lets the task's account pass through a lodging's folder to its own.
const lodgingMode = 0o755

// lodging is a room with the folders and the cgroup that were built into it.
type lodging struct {
	*room.Room
	key    lodgingKey
	folder room.Folder
	cgroup *proc.Cgroup
	// fixtures are the paths in its folders on which the admin's paths are mounted.
	fixtures     []string
	built, freed time.Time
}

// lodgingKey is all that two tasks must share in order to use one lodging in turn.
type lodgingKey struct {
	tenant tenant
	limits proc.Limits
	spec   room.Spec
}

// rooms has a worker's lodgings that are between tasks. Building one takes ten times as long as starting a task.
type rooms struct {
	builder *room.Builder

	mu   sync.Mutex
	idle []*lodging // in the order in which they were freed
}

// lodge gives a task a room, and that room's folders.
func (a *attempt) lodge() (err error) {
	key := lodgingKey{a.tenant(), a.limits(), room.Spec{
		Account: *a.account, Walls: a.walls, Policy: a.Policy, Devices: a.gpus.Devices, OtherGPUs: a.gpus.Others,
		Processors: a.processors, MemoryBytes: a.Task.Memory, FileBytes: a.fileLimit(),
	}}
	l := a.worker.rooms.take(key)
	if l == nil {
		if l, err = a.buildLodging(key); err != nil {
			return err
		}
	}
	a.lodging, a.work, a.tmp = l, l.folder.Work(), l.folder.Tmp()
	return nil
}

func (a *attempt) buildLodging(key lodgingKey) (l *lodging, err error) {
	l = &lodging{key: key, folder: room.Folder(a.worker.newFolderName()), built: time.Now(), cgroup: a.newCgroup()}
	err = os.Mkdir(string(l.folder), lodgingMode)
	for _, dir := range l.folder.Own() {
		err = errors.Join(err, a.makeFolder(dir))
	}
	if err == nil {
		l.Room, err = a.worker.rooms.builder.Open(key.spec, l.folder, l.cgroup)
	}
	if err != nil {
		return nil, errors.Join(err, a.worker.rooms.demolish(l))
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
func (r *rooms) take(key lodgingKey) *lodging {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, l := range slices.Backward(r.idle) {
		if l.key.tenant == key.tenant && slices.Equal(l.key.spec.Processors, key.spec.Processors) &&
			reflect.DeepEqual(&l.key, &key) && l.usable() {
			r.idle = slices.Delete(r.idle, i, i+1)
			return l
		}
	}
	return nil
}

func (l *lodging) usable() bool {
	return time.Since(l.built) < roomLifetime && l.Open() && !l.cgroup.Removed()
}

// leave takes a lodging back from a task whose processes have ended. It keeps one that it can make like new.
func (r *rooms) leave(l *lodging) error {
	memory, processes := l.cgroup.Exceeded()
	inMemory, _ := l.InMemory()
	if memory || processes || inMemory != 0 || l.key.spec.Walls.Contained || !l.usable() || !l.empty() {
		return r.demolish(l)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	l.freed = time.Now()
	r.idle = append(r.idle, l)
	return nil
}

// empty removes a task's files, and reports whether the folders are as they were made.
func (l *lodging) empty() bool {
	if os.Chmod(string(l.folder), lodgingMode) != nil { // a task of the worker's own account can change that
		return false
	}
	for _, dir := range l.folder.Own() {
		names, untouched := entriesIfUntouched(dir, l.key.tenant)
		for _, name := range names {
			if path := filepath.Join(dir, name); !slices.Contains(l.fixtures, path) && proc.RemoveAll(path) != nil {
				return false
			}
		}
		if !untouched {
			return false
		}
	}
	return true
}

func (r *rooms) demolish(l *lodging) error {
	var stuck error
	if l.Room != nil {
		stuck = l.Close()
	}
	memory, processes := l.cgroup.Exceeded()
	r.builder.Family.Recycle(l.cgroup, memory || processes || stuck != nil)
	return proc.RemoveAll(string(l.folder))
}

// expire demolishes the lodgings that have waited for longer than some time, and the oldest if there are too many.
func (r *rooms) expire(patience time.Duration) {
	r.mu.Lock()
	count := max(len(r.idle)-max(minIdleRooms, runtime.NumCPU()), 0)
	for count < len(r.idle) && time.Since(r.idle[count].freed) >= patience {
		count++
	}
	expired := slices.Clone(r.idle[:count])
	r.idle = slices.Delete(r.idle, 0, count)
	r.mu.Unlock()
	for _, l := range expired {
		_ = r.demolish(l) // at worst its folders go with the worker
	}
}
