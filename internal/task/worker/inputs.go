package worker

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"forage/internal/files"
	"forage/internal/task/workerwire"
	"forage/job"
)

// bringAllInputs brings the parts of the submit folder, and then the other inputs, which are newer. The state that the task
// resumes from comes last, and replaces whatever the others have put at the checkpoint's path.
func (a *attempt) bringAllInputs() error {
	var parts, others, state []job.Input
	for i, input := range a.Task.Inputs {
		switch isCopy := func(m job.Mount) bool { return m.Copy == input.CID }; {
		case a.Task.Resume.CID != "" && i == len(a.Task.Inputs)-1:
			state = append(state, input)
		case input.Part:
			parts = append(parts, input)
		case !slices.ContainsFunc(a.Task.Mounts, isCopy):
			others = append(others, input)
		}
	}
	defer a.fetchAhead(slices.Concat(parts, others))()
	err := a.bringInputs(parts)
	if err == nil && len(parts) > 0 {
		// The script and the like are inputs of their own, and have a time in the manifest too.
		own := 0
		for own < len(others) && others[own].From == "" && !others[own].Shared {
			own++
		}
		if err = a.bringInputs(others[:own]); err == nil {
			others, err = others[own:], a.applyManifest()
		}
	}
	if err == nil {
		err = a.bringInputs(others)
	}
	if err == nil && len(state) > 0 {
		_ = a.inRoot(func(root *os.Root) error { return root.RemoveAll(state[0].Path) }) // unpacking reports what is in its way
		err = a.bringInputs(state)
	}
	return err
}

// fetchAhead has the peer fetch several inputs at a time, since each would otherwise wait a round trip for the one before.
// It returns the function that stops it.
func (a *attempt) fetchAhead(inputs []job.Input) (stop func()) {
	const atOnce = 8
	if len(inputs) < 2 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(a.runCtx)
	var fetching errgroup.Group
	fetching.SetLimit(atOnce + 1)
	fetching.Go(func() error {
		for _, input := range inputs[1:] {
			if ctx.Err() != nil || a.worker.inputs.has(input.CID) {
				continue
			}
			get := &workerwire.Get{Attempt: a.Attempt, CID: input.CID, Home: a.Home, Owner: a.Owner, Have: true}
			fetching.Go(func() error { // a failure shows again when the input's turn comes
				return a.worker.withPeer(ctx, workerwire.Hello{Get: get}, func(t *transfer) error {
					_, err := readReply(bufio.NewReader(t))
					return err
				})
			})
		}
		return nil
	})
	return func() {
		cancel()
		_ = fetching.Wait()
	}
}

func (a *attempt) bringInputs(inputs []job.Input) error {
	if len(inputs) == 0 {
		return nil
	}
	root, err := os.OpenRoot(a.work)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, input := range inputs {
		if err := files.CheckCID(input.CID); err != nil {
			return &failure{code: exitCannotRun, reason: fmt.Sprintf("input %.200q: %v", input.Path, err)}
		}
		err := a.bring(root, input, false)
		if damaged(err) {
			err = a.bring(root, input, true)
		}
		if refusal, ok := errors.AsType[*workerwire.Refusal](err); ok && refusal.Cause == job.CauseJob {
			return &failure{code: exitCannotRun, reason: fmt.Sprintf("input %.200q: %v", input.Path, err)}
		} else if err != nil {
			return fmt.Errorf("input %.200q: %w", input.Path, err)
		}
	}
	return nil
}

// bring puts an input in its place, by way of the node's cache where that has room.
func (a *attempt) bring(root *os.Root, input job.Input, wasDamaged bool) error {
	get := &workerwire.Get{Attempt: a.Attempt, CID: input.CID, Home: a.Home, Owner: a.Owner, Damaged: wasDamaged}
	unpack := func(r io.Reader, _ int64) error { return a.unpack(root, input, r, nil) }
	if input.CID == a.Task.Resume.CID { // no other task wants it
		return a.get(get, unpack)
	}
	cache := &a.worker.inputs
	cached := cache.acquire(a.worker, input.CID)
	defer cache.release(cached)
	link := a.mayLink(input)
	if ready, err := a.load(cached, get, link, unpack); !ready || err != nil {
		return err
	}
	var err error
	if cached.dir == "" {
		err = unpack(bytes.NewReader(cached.small), 0)
	} else if stream, openErr := os.Open(cached.streamPath()); openErr != nil {
		err = fmt.Errorf("%w: %w", files.ErrCorrupt, openErr)
	} else {
		defer stream.Close()
		placeLarge := func(number int, mode fs.FileMode, folder *os.File, name string) error {
			return a.place(cached, number, link, mode, folder, name)
		}
		err = a.unpack(root, input, bufio.NewReaderSize(stream, 64<<10), placeLarge)
	}
	if damaged(err) {
		cache.forget(cached)
	}
	return err
}

// load fills the cached copy if need be, and reports whether it is ready. If the cache has no room, the stream goes
// to bypass instead. The peer is asked once for each owner, since the copy may have come for another user.
func (a *attempt) load(cached *cachedInput, get *workerwire.Get, link bool,
	bypass func(io.Reader, int64) error,
) (ready bool, err error) {
	select {
	case cached.turn <- struct{}{}:
		defer func() { <-cached.turn }()
	case <-a.runCtx.Done():
		return false, context.Cause(a.runCtx)
	}
	reader := [2]string{a.Home, a.Owner}
	if cached.readers[reader] {
		return true, nil
	}
	get.Have = len(cached.readers) > 0
	ready = true
	err = a.get(get, func(r io.Reader, size int64) error {
		if get.Have {
			return nil
		}
		ready = a.worker.inputs.makeRoom(size, !link)
		if !ready {
			return bypass(r, size)
		}
		return a.worker.inputs.fill(cached, r, size)
	})
	if ready && err == nil {
		cached.readers[reader] = true
	}
	return ready, err
}

// get calls use with the stream of an input. The stream comes from the peer, or straight from the peer's cache if
// this node can open its files.
func (a *attempt) get(get *workerwire.Get, use func(r io.Reader, size int64) error) error {
	return a.worker.withPeer(a.runCtx, workerwire.Hello{Get: get}, func(t *transfer) error {
		r := bufio.NewReader(t)
		reply, err := readReply(r)
		if err != nil {
			return err
		}
		if reply.Path != "" {
			if shared, err := os.Open(reply.Path); err == nil {
				defer shared.Close()
				defer context.AfterFunc(a.runCtx, func() { _ = shared.Close() })()
				err := use(shared, reply.Size)
				return cmp.Or(context.Cause(a.runCtx), err)
			}
			if _, err := t.Write([]byte{1}); err != nil { // which asks for the stream after all
				return err
			}
		}
		return use(io.LimitReader(r, reply.Size), reply.Size)
	})
}

func (a *attempt) unpack(root *os.Root, input job.Input, r io.Reader, large files.Placer) error {
	return a.account.Do(func() error {
		err := files.UnpackSplit(r, input.CID, root, input.Path, large)
		if stopped := context.Cause(a.runCtx); err != nil && stopped != nil {
			return stopped
		} else if err == nil || damaged(err) || machineTrouble(err) {
			return err
		}
		return &failure{code: exitCannotRun, reason: err.Error()} // it clashes with another input
	})
}

func damaged(err error) bool {
	return errors.Is(err, files.ErrCorrupt) || errors.Is(err, io.ErrUnexpectedEOF)
}

// machineTrouble reports whether an error is this machine's fault, so that another site would not meet it.
func machineTrouble(err error) bool {
	errno, numbered := errors.AsType[syscall.Errno](err)
	return numbered && !slices.Contains([]syscall.Errno{syscall.EACCES, syscall.ENAMETOOLONG, syscall.ELOOP}, errno)
}

// mayLink reports whether the task may get hard links to the cache's files. It must run under another account, and so
// be unable to change them, and must not have said that it will change this input.
func (a *attempt) mayLink(input job.Input) bool {
	if a.account.Credential() == nil || a.Task.ReturnChanged {
		return false
	}
	top := func(name string) string {
		first, _, _ := strings.Cut(path.Clean(name), "/")
		return first
	}
	overlaps := func(pattern string) bool {
		pattern, place := top(pattern), top(input.Path)
		matched, _ := path.Match(pattern, place)
		return matched || pattern == place || pattern == "." || place == "."
	}
	return !slices.ContainsFunc(a.Task.Outputs, overlaps) && (a.Task.Checkpoint == nil || !overlaps(a.Task.Checkpoint.Path))
}

// place gives the task one of an input's large files. It runs with the task's rights to files.
// A clone costs nothing and is the task's own; a link costs nothing; a copy is the last resort.
func (a *attempt) place(cached *cachedInput, number int, link bool, mode fs.FileMode, folder *os.File, name string) error {
	var from *os.File
	err := asWorker(func() (err error) {
		from, err = cached.openLarge(number)
		return err
	})
	if err != nil {
		return err
	}
	defer from.Close()
	fd, err := unix.Openat(int(folder.Fd()), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	to := os.NewFile(uintptr(fd), name)
	defer to.Close()
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) != nil {
		// A file server may have given the worker's files to the very account that runs the task.
		link = link && int(cached.large[number].Sys().(*syscall.Stat_t).Uid) != a.account.UID
		if link && asWorker(func() error { return linkOver(from.Name(), int(folder.Fd()), name) }) == nil {
			return nil
		}
		for err == nil && a.runCtx.Err() == nil {
			_, err = io.CopyN(to, from, files.SplitBytes)
		}
		if !errors.Is(err, io.EOF) {
			return cmp.Or(err, context.Cause(a.runCtx))
		}
	}
	_ = to.Chmod(mode) // some file systems have no modes
	return to.Close()
}

func linkOver(source string, folder int, name string) error {
	if err := unix.Linkat(unix.AT_FDCWD, source, folder, name+".link", 0); err != nil {
		return err
	}
	return unix.Renameat(folder, name+".link", folder, name)
}

// asWorker calls run with the worker's own rights from inside Account.Do, which changes only the calling thread's.
func asWorker(run func() error) error {
	result := make(chan error)
	go func() { result <- run() }()
	return <-result
}
