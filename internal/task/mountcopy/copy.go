// Package mountcopy copies whole mounts to a node's disk.
//
// A [Tree] is a mount's listing, and a way to get its content: from the job's home, or from an archive that was made at
// submit. Unpack writes it to a folder. A node without FUSE does that for each mount of each task. Environments are
// unpacked once for all of a user's tasks, and kept in [Environments] (environments.go).
package mountcopy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"forage/internal/files"
	"forage/internal/mount"
	"forage/internal/task/sandbox"
	"forage/internal/wire"
)

// Top is the name that a mount gets in the folder that it is unpacked to.
const Top = "copy"

// readsAtOnce keeps about 200 MB a second on their way, at 50 ms of round trip.
const readsAtOnce = 12

// Tree is all that one mount holds.
type Tree struct {
	Entries []mount.Entry
	// read returns the bytes of a bundle. Unless concurrent is set, it must be called for each bundle in turn.
	read       func(context.Context, []mount.Span) ([]byte, error)
	concurrent bool
}

// FromHome decodes the reply to a mount.Tree.
func FromHome(reply *mount.Reply, source mount.Source, index int) (*Tree, error) {
	read := func(ctx context.Context, spans []mount.Span) ([]byte, error) {
		return mount.ReadSpans(ctx, source, index, spans...)
	}
	return newTree(reply, &Tree{read: read, concurrent: true})
}

// FromArchive reads the start of what a serve.Archive wrote.
func FromArchive(archive io.Reader) (*Tree, error) {
	r := bufio.NewReader(archive)
	first, err := wire.Read[mount.Reply](r, wire.MaxFrame)
	if err != nil {
		return nil, err
	}
	return newTree(&first, &Tree{read: func(context.Context, []mount.Span) ([]byte, error) {
		reply, err := wire.Read[mount.Reply](r, wire.MaxFrame)
		if err != nil {
			return nil, err
		}
		return reply.Plain()
	}})
}

var errMalformed = errors.New("the job's home has listed a mount wrongly")

// newTree accepts only a listing in which each entry lies in a folder that came before it, so none is reached by a link.
func newTree(reply *mount.Reply, t *Tree) (_ *Tree, err error) {
	if t.Entries, err = mount.Decode[[]mount.Entry](reply); err != nil {
		return nil, err
	} else if len(t.Entries) == 0 || t.Entries[0].Name != "." || t.Entries[0].Target != "" {
		return nil, errMalformed
	}
	isFolder := map[string]bool{}
	for i, e := range t.Entries {
		_, repeated := isFolder[e.Name]
		if repeated || !mount.ValidPath(e.Name) || i > 0 && !isFolder[path.Dir(e.Name)] || e.Size < 0 || e.Size > 1<<42 {
			return nil, errMalformed
		}
		isFolder[e.Name] = e.Mode.IsDir()
	}
	return t, nil
}

// IsFile reports whether the mount is a single file.
func (t *Tree) IsFile() bool { return !t.Entries[0].Mode.IsDir() }

// Size is the room that a copy takes on a disk.
func (t *Tree) Size() (bytes int64) {
	const perEntry = 4 << 10
	for i := range t.Entries {
		bytes += t.Entries[i].Size + perEntry
	}
	return bytes
}

// Unpack makes a folder that only this process can enter, and writes the mount there as Top. What it writes belongs to
// an account.
func (t *Tree) Unpack(ctx context.Context, folder string, account *sandbox.Account) error {
	inner := Place(folder)
	if err := errors.Join(os.Mkdir(folder, 0o700), os.Mkdir(path.Dir(inner), 0o700)); err != nil {
		return err
	}
	if err := errors.Join(files.CheckRoom(folder, t.Size()), os.Lchown(path.Dir(inner), account.UID, account.GID)); err != nil {
		return err
	}
	root, err := os.OpenRoot(path.Dir(inner))
	if err != nil {
		return err
	}
	defer root.Close()
	u := &unpacker{Tree: t, root: root, byName: map[string]*mount.Entry{}}
	if err := account.Do(u.makeEmpty); err != nil {
		return err
	}
	writing, ctx := errgroup.WithContext(ctx)
	writing.SetLimit(1)
	if t.concurrent {
		writing.SetLimit(readsAtOnce)
	}
	for spans := range mount.Bundles(t.Entries) {
		if ctx.Err() != nil {
			break
		}
		writing.Go(func() error {
			content, err := t.read(ctx, spans)
			if err != nil {
				return err
			}
			return account.Do(func() error { return u.write(spans, content) })
		})
	}
	stopped := context.Cause(ctx)
	if err := writing.Wait(); err != nil {
		return err
	} else if stopped != nil {
		return stopped
	}
	return account.Do(u.finish)
}

// Place returns where Unpack puts a mount.
func Place(folder string) string { return path.Join(folder, "account", Top) }

type unpacker struct {
	*Tree
	root   *os.Root
	byName map[string]*mount.Entry
}

func place(e *mount.Entry) string { return path.Join(Top, e.Name) }

// makeEmpty makes all but the files with content.
func (u *unpacker) makeEmpty() (err error) {
	for i := 0; i < len(u.Entries) && err == nil; i++ {
		switch e := &u.Entries[i]; {
		case e.Mode.IsDir():
			err = u.root.Mkdir(place(e), 0o700)
		case e.Mode.Type() == fs.ModeSymlink:
			err = u.root.Symlink(e.Target, place(e))
		case e.HasContent():
			u.byName[e.Name] = e
		default:
			err = u.root.WriteFile(place(e), nil, 0o600)
		}
	}
	return err
}

func (u *unpacker) write(spans []mount.Span, content []byte) error {
	for _, span := range spans {
		if int64(len(content)) < span.Length {
			return errMalformed
		}
		e := u.byName[span.Path]
		file, err := u.root.OpenFile(place(e), os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		_, err = file.WriteAt(content[:span.Length], span.Offset)
		if span.Length == e.Size { // finish would have to walk the path twice more
			err = errors.Join(err, file.Chmod(e.Mode.Perm()), mount.SetTime(file, time.Unix(0, e.Modified)))
		}
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
		content = content[span.Length:]
	}
	return nil
}

// finish gives the folders, and the files that write has not, their modes and times.
func (u *unpacker) finish() error {
	for _, e := range slices.Backward(u.Entries) {
		if e.Mode.Type() == fs.ModeSymlink || e.HasContent() && e.Size <= mount.BlockBytes {
			continue
		}
		modified := time.Unix(0, e.Modified)
		if err := errors.Join(u.root.Chtimes(place(&e), modified, modified), u.root.Chmod(place(&e), e.Mode.Perm())); err != nil {
			return err
		}
	}
	return nil
}
