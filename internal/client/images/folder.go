package images

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"forage/internal/client/squashfs"
	"forage/internal/client/usercache"
	"forage/internal/files"
	"forage/job"
)

// CheckFolder refuses a folder that is surely not meant as an image, since all of an image leaves the site.
func CheckFolder(folder string) error {
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(folder, name))
		return err == nil
	}
	actual := func(path string) string {
		path, _ = filepath.Abs(path)
		resolved, _ := filepath.EvalSymlinks(path)
		return cmp.Or(resolved, path)
	}
	if actual(folder) == "/" || os.Getenv("HOME") != "" && job.Within(actual(os.Getenv("HOME")), actual(folder)) {
		return fmt.Errorf("the image %s holds your home folder; name a folder that holds only a container's files", folder)
	} else if !slices.ContainsFunc([]string{".singularity.d", "bin", "usr"}, has) {
		return fmt.Errorf("the image %s is a folder with no bin, usr or .singularity.d; "+
			"name one that holds a whole system, as `apptainer build --sandbox` makes", folder)
	}
	return nil
}

// Pack returns the path of an image with what a folder holds. A folder that has not changed is not read again. It calls
// progress with the bytes that have been read, and those that are expected.
func Pack(ctx context.Context, cache *usercache.Cache, folder string, progress func(done, expected int64)) (string, error) {
	l := &listing{state: sha256.New(), byInode: map[inode]*squashfs.Node{}}
	var path string
	root, err := l.add(ctx, folder+"/.") // the folder itself may be a link
	if err == nil {
		path, err = cache.Make(ctx, fmt.Sprintf("%sfolder %x", format, l.state.Sum(nil)), func(file *os.File) error {
			return l.write(ctx, root, file, progress)
		})
	}
	if err != nil {
		return "", fmt.Errorf("cannot pack the image %s: %w", folder, err)
	}
	return path, nil
}

// listing is a folder's tree, without the content of its files.
type listing struct {
	files   []listedFile
	byInode map[inode]*squashfs.Node
	entries int
	bytes   int64
	// state hashes all that would show a change.
	state hash.Hash
}

type listedFile struct {
	node *squashfs.Node
	path string
	size int64
}

type inode struct{ device, number uint64 }

// add lists an entry and all that is below it. It returns nil for a device, pipe or socket.
func (l *listing) add(ctx context.Context, path string) (_ *squashfs.Node, err error) {
	info, err := os.Lstat(path)
	if err != nil || files.Special(info.Mode()) {
		return nil, err
	}
	l.entries++
	if l.entries > maxEntries {
		return nil, errTooManyEntries
	}
	stat := info.Sys().(*syscall.Stat_t)
	fmt.Fprintf(l.state, "%q %d %d %d %d\n", path, stat.Ino, info.Size(), stat.Mtim.Nano(), stat.Ctim.Nano())
	node := &squashfs.Node{Mode: usable(info.Mode()), Modified: info.ModTime()}
	switch id := (inode{stat.Dev, stat.Ino}); {
	case info.IsDir():
		err = l.addChildren(ctx, node, path)
	case !info.Mode().IsRegular():
		node.Target, err = os.Readlink(path)
	case stat.Nlink > 1 && l.byInode[id] != nil:
		node = l.byInode[id]
	default:
		l.byInode[id], l.files = node, append(l.files, listedFile{node, path, info.Size()})
		l.bytes = files.AddSize(l.bytes, info.Size())
	}
	return node, cmp.Or(err, files.CheckSize(l.bytes), ctx.Err())
}

func (l *listing) addChildren(ctx context.Context, folder *squashfs.Node, path string) error {
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	folder.Children = map[string]*squashfs.Node{}
	for _, entry := range entries {
		child, err := l.add(ctx, filepath.Join(path, entry.Name()))
		if err != nil {
			return err
		} else if child != nil {
			folder.Children[entry.Name()] = child
		}
	}
	return nil
}

func (l *listing) write(ctx context.Context, root *squashfs.Node, to io.WriterAt, progress func(done, expected int64)) error {
	writer := squashfs.NewWriter(to)
	var done int64
	for _, listed := range l.files {
		file, err := os.Open(listed.path)
		if err != nil {
			return err
		}
		err = writer.Store(listed.node, file, listed.size)
		_ = file.Close()
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("%s has changed meanwhile; try again", listed.path)
		} else if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		done += listed.size
		progress(done, l.bytes)
	}
	return writer.Finish(root)
}
