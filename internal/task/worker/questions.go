package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"forage/internal/task/proc"
	"forage/internal/task/questions"
)

const (
	// maxListed keeps an answer within a frame, with names of any length.
	maxListed = 10_000
	// feedPatience is shorter than the time for which the peers that relay the answer will wait.
	feedPatience = 5 * time.Second
)

// answer does what the owner asks of an attempt that has been seen running.
func (a *attempt) answer(ctx context.Context, q *questions.Question) (answer questions.Answer) {
	var err error
	switch {
	case q.List != "":
		err = explainPath(q.List, a.inRoot(func(root *os.Root) error { return listEntries(root, q.List, &answer) }))
	case q.File != nil:
		err = explainPath(q.File.Path, a.inRoot(func(root *os.Root) error { return readPart(root, q.File, &answer) }))
	case q.Feed != nil:
		ctx, cancel := context.WithTimeout(ctx, feedPatience)
		defer cancel()
		answer.Size, answer.Closed, err = a.feed.write(ctx, q.Feed)
	case q.Use:
		answer.Use = a.use()
	case q.Files:
		answer.Files = &questions.Files{
			Directory: a.seen.dir, InPlace: a.Task.Dir != "", Copy: a.Task.Dir == "" && !a.hasLiveFolder(), Changed: a.written(),
		}
	default:
		aimed := cmp.Or(q.Aimed, &questions.AimedSignal{Signal: q.Signal})
		if signal, known := questions.ParseSignal(aimed.Signal); known {
			a.signalSome(a.tree, signal, aimed.To)
		} else {
			err = fmt.Errorf("this machine has no signal %.20q", aimed.Signal)
		}
	}
	if err != nil {
		answer.Problem, answer.NotRunning = err.Error(), !a.tree.Running()
	}
	return answer
}

func (a *attempt) use() *questions.Use {
	const mostPIDs = 100
	processes := a.tree.Processes()
	a.gauge.noteProcesses(processes)
	use := &questions.Use{Measures: a.gauge.conclude(proc.Use{})}
	for _, p := range processes[:min(len(processes), mostPIDs)] {
		use.PIDs = append(use.PIDs, p.PID)
	}
	return use
}

var errNoFile = errors.New("it is a pipe, socket or device")

func explainPath(name string, err error) error {
	switch errno, numbered := errors.AsType[syscall.Errno](err); {
	case err == nil:
		return nil
	case numbered:
		return fmt.Errorf("%.200q: %w", name, errno)
	case errors.Is(err, errNoFile):
		return fmt.Errorf("%.200q: %w", name, err)
	}
	return fmt.Errorf("%.200q leads out of the task's directory", name)
}

func listEntries(root *os.Root, name string, answer *questions.Answer) error {
	add := func(name string, info fs.FileInfo) {
		entry := questions.Entry{Name: name, Mode: info.Mode(), Size: info.Size(), Modified: time.Since(info.ModTime())}
		answer.Entries = append(answer.Entries, entry)
	}
	info, err := root.Stat(name)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		add(path.Clean(name), info)
		answer.Size = 1
		return nil
	}
	folder, names, err := list(root, name)
	if err != nil {
		return err
	}
	defer folder.Close()
	slices.Sort(names)
	for _, name := range names[:min(len(names), maxListed)] {
		if info, err := folder.Lstat(name); err == nil {
			add(name, info)
		}
	}
	answer.Size = int64(len(answer.Entries) + max(len(names)-maxListed, 0))
	return nil
}

// openRegular opens a regular file, and refuses anything else. It cannot hang on a pipe.
func openRegular(root *os.Root, name string) (*os.File, fs.FileInfo, error) {
	f, err := openStream(root, name, os.O_RDONLY)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errNoFile
	}
	if err != nil {
		_ = f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

func readPart(root *os.Root, part *questions.FilePart, answer *questions.Answer) error {
	f, info, err := openRegular(root, part.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	from := min(max(part.Offset, 0), info.Size())
	data := make([]byte, min(info.Size()-from, questions.MaxPart))
	n, err := f.ReadAt(data, from)
	answer.Data, answer.Size = data[:n], info.Size()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
