package mountfs

import (
	"path"

	"golang.org/x/sync/errgroup"

	"forage/internal/mount"
)

// Each answer from the home costs a round trip, so this file guesses what a task will read next. What is asked for ahead
// only goes to the lender's cache, and a failure to get it is of no account.

// maxAhead is the most blocks or files that are asked for ahead of one reader.
const maxAhead = 32

func (f *FS) askAhead(in *shown, span mount.Span) {
	_, _ = f.Source.Ask(f.ctx, mount.Request{Op: mount.Read, Mount: in.index, Spans: []mount.Span{span}, Ahead: true})
}

// next notes that a block or file is read, and returns those to ask for now. A reader must first have read some in order,
// and the distance grows for as long as it goes on.
func (r *reading) next(index, inOrder int64) (from, to int64) {
	switch index {
	case r.last, r.last - 1: // the kernel's own reads can overtake each other
		return 0, 0
	case r.last + 1:
		r.run++
	default:
		r.run, r.askedTo = 1, 0
	}
	r.last = index
	if r.run < inOrder {
		return 0, 0
	}
	from, to = max(r.askedTo, index+1), index+1+min(2*r.run, maxAhead)
	r.askedTo = max(from, to)
	return from, to
}

// readAhead asks for the blocks after one that is read.
func (f *FS) readAhead(n *node, entry *mount.Entry, index int64) {
	if entry.Size <= mount.BlockBytes {
		return
	}
	f.mu.Lock()
	from, to := n.reads().next(index, 2)
	f.mu.Unlock()
	for ; from < to && from*mount.BlockBytes < entry.Size; from++ {
		go f.askAhead(n.in, entry.Block(n.origin, from))
	}
}

// readNeighbours asks for the files after one that is opened, if the task goes through their folder in order.
func (f *FS) readNeighbours(n *node) {
	folder := path.Dir(n.origin)
	l := n.in.listings.get(folderKey{n.in.Path, folder})
	f.mu.Lock()
	defer f.mu.Unlock()
	if l == nil || n.parent == nil {
		return
	}
	index, found := l.find(n.entry.Name)
	if !found {
		return
	}
	for from, to := n.parent.reads().next(int64(index), 4); from < min(to, int64(len(l.Entries))); from++ {
		if e := &l.Entries[from]; e.HasContent() {
			go f.askAhead(n.in, e.Block(path.Join(folder, e.Name), 0))
		}
	}
}

// followHabits asks at once for all that the job's earlier tasks asked for one by one.
func (f *FS) followHabits() {
	habits, _ := mount.Get[[]mount.Habit](f.ctx, f.Source, mount.Request{Op: mount.Recall})
	var asking errgroup.Group
	asking.SetLimit(2 * maxAhead)
	for _, habit := range habits {
		if _, isShown := f.Mounts[habit.Mount]; !isShown || !mount.ValidPath(habit.Path) || f.ctx.Err() != nil {
			continue
		}
		asking.Go(func() error {
			in := f.show(habit.Mount)
			if habit.IsFolder {
				_, _ = f.list(in, habit.Path, "")
			} else if e, err := f.stat(in, habit.Path); err == nil && e.HasContent() && habit.Block <= (e.Size-1)/mount.BlockBytes {
				f.askAhead(in, e.Block(habit.Path, habit.Block))
			}
			return nil
		})
	}
	_ = asking.Wait()
}
