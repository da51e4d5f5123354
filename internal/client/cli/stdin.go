package cli

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/client/console"
)

// inputToFeed returns this program's standard input, or nil if that will never hold anything.
func (a *app) inputToFeed() io.Reader {
	f, isFile := a.Stdin.(*os.File)
	if !isFile {
		return a.Stdin
	}
	info, err := f.Stat()
	if err != nil || info.IsDir() || info.Mode().IsRegular() && info.Size() == 0 {
		return nil
	}
	fd := int(f.Fd())
	if mode, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err != nil || mode&unix.O_ACCMODE == unix.O_WRONLY {
		return nil // nohup leaves standard input open only for writing.
	}
	if console.IsTerminal(f) {
		if group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err != nil || group != unix.Getpgrp() {
			return nil // The program was started in the background.
		}
		signal.Ignore(syscall.SIGTTIN)
		return terminal{f}
	}
	state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	_, _ = unix.Poll(state, 0)
	if isNull(info) || state[0].Revents == unix.POLLHUP {
		return nil
	}
	return f
}

func isNull(info fs.FileInfo) bool {
	null, err := os.Stat(os.DevNull)
	return err == nil && os.SameFile(info, null)
}

// terminal reads from a terminal. Reading fails while the program is in the background, so terminal waits until it
// is in the foreground again.
type terminal struct{ file *os.File }

func (t terminal) Read(p []byte) (int, error) {
	for {
		if n, err := t.file.Read(p); !errors.Is(err, syscall.EIO) {
			return n, err
		} else if !console.IsTerminal(t.file) { // The terminal has been closed.
			return 0, io.EOF
		}
		time.Sleep(200 * time.Millisecond)
	}
}
