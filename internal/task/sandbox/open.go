package sandbox

import (
	"regexp"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"forage/internal/task/proc"
)

// opening is the call by which a guard opens two kinds of file that Landlock denies: a task's shared memory, and the
// names of its own threads. It is asked only about opens like those of shm_open, sem_open, MPI and pthread_setname_np,
// which few others are. CUDA opens a thread's name as it would any new file, so a task with GPUs is asked about those too.
func opening(argument int, hasGPUs bool) call {
	asked := uint32(unix.O_RDWR | unix.O_NOFOLLOW)
	if hasGPUs {
		asked |= unix.O_WRONLY
	}
	filter := low(argument+1).hasAny(unix.O_DIRECTORY|unix.O_PATH, allow, branch(unix.BPF_JSET, asked, ask, allow))
	return call{filter: filter, judge: func(r *request) answer {
		given, _ := r.path(argument)
		if slices.Contains(r.OtherGPUs, given) {
			// Landlock would deny this too, but with EACCES. CUDA is known to pass over a GPU that a cgroup denies, with EPERM.
			return outcome(unix.EPERM)
		}
		path, found := r.segmentAt(given)
		if !found {
			path, found = r.threadName(given)
		}
		if !found {
			return proceed
		}
		const kept = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC | unix.O_APPEND
		flags, fd := r.integer(argument+1), -1
		err := r.account.Do(func() (err error) {
			// The task may have put a link or a pipe there.
			fd, err = unix.Open(path, flags&kept|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o600)
			return err
		})
		if err != nil {
			return outcome(err)
		}
		return r.handOver(fd, flags&unix.O_CLOEXEC != 0)
	}}
}

var threadNamePath = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^/proc/(self|thread-self|[0-9]+)(?:/task/([0-9]+))?/comm$`)
})

// threadName returns the file that has the name of a thread of the calling process, if a path means that.
func (r *request) threadName(path string) (string, bool) {
	parts := threadNamePath().FindStringSubmatch(path)
	if parts == nil {
		return "", false
	}
	thread := parts[2]
	switch {
	case thread != "":
	case parts[1] == "thread-self":
		thread = strconv.Itoa(int(r.thread))
	case parts[1] == "self":
		thread = strconv.Itoa(proc.Leader(int(r.thread)))
	default:
		thread = parts[1]
	}
	own := r.callerFile("task/" + thread + "/comm")
	return own, unix.Access(own, unix.F_OK) == nil
}
