package jail

import (
	"bufio"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// sharedMemory measures what a jail's tasks keep in memory outside any process. It reads files that the warden has
// opened inside the jail: the folder /dev/shm, and the kernel's three tables of System V IPC.
type sharedMemory struct {
	files  map[role]*os.File
	device uint64
	// emptyBytes is what /dev/shm measures before any task has run.
	emptyBytes int64
}

// objectBytes is about what the kernel spends on a file or an IPC object that holds nothing. smallBytes is the same for
// one semaphore or one message.
const objectBytes, smallBytes = 1 << 10, 64

func (s *sharedMemory) noteEmpty() {
	if info, err := s.files[roleShm].Stat(); err == nil {
		s.device = info.Sys().(*syscall.Stat_t).Dev
	}
	s.emptyBytes = s.folderBytes()
}

// bytes is 0 only if there is nothing at all.
func (s *sharedMemory) bytes() int64 {
	// These are the columns of the tables.
	const residentBytes, swappedBytes, semaphores, queuedBytes, messages = 14, 15, 3, 3, 4
	return s.folderBytes() - s.emptyBytes +
		s.tableBytes(roleSegments, map[int]int64{residentBytes: 1, swappedBytes: 1}) +
		s.tableBytes(roleSemaphores, map[int]int64{semaphores: smallBytes}) +
		s.tableBytes(roleQueues, map[int]int64{queuedBytes: 1, messages: smallBytes})
}

func (s *sharedMemory) folderBytes() int64 {
	var usage unix.Statfs_t
	if folder, err := s.files[roleShm].SyscallConn(); err == nil {
		_ = folder.Control(func(fd uintptr) { _ = unix.Fstatfs(int(fd), &usage) }) // a closed jail has nothing
	}
	return int64(usage.Blocks-usage.Bfree)*usage.Bsize + int64(usage.Files-usage.Ffree)*objectBytes
}

// tableBytes adds up some columns of a table, each with its weight in bytes.
func (s *sharedMemory) tableBytes(table role, weights map[int]int64) (bytes int64) {
	rows := bufio.NewScanner(io.NewSectionReader(s.files[table], 0, 1<<30))
	rows.Scan() // the heading
	for rows.Scan() {
		bytes += objectBytes
		for column, field := range strings.Fields(rows.Text()) {
			count, _ := strconv.ParseInt(field, 10, 64)
			bytes += count * weights[column]
		}
	}
	return bytes
}

func (s *sharedMemory) close() {
	for _, file := range s.files {
		_ = file.Close()
	}
}
