package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"forage/internal/client/usercache"
	"forage/internal/files"
)

// downloadsAtOnce is how many files of an array, or of a folder, are fetched in parallel.
const downloadsAtOnce = 8

// Downloader brings files and folders into the user's cache.
type Downloader struct {
	Client *Client
	Cache  *usercache.Cache
	// CheckSize may refuse an input of so many bytes, before it is fetched. It may be nil.
	CheckSize func(bytes int64) error
	// Progress hears how many bytes have arrived in all, and how many are expected so far. Calls do not overlap. It may be nil.
	Progress func(done, expected int64)

	mu             sync.Mutex
	done, expected int64
}

// Get returns a local path for each location, which lasts until the cache is closed. It asks the server about each, and
// fetches only what the cache lacks of the present version.
func (d *Downloader) Get(ctx context.Context, locations ...Location) (paths []string, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(downloadsAtOnce)
	for _, at := range locations {
		path := d.Cache.NewPath()
		paths = append(paths, path)
		group.Go(func() error { return d.fileOrFolder(ctx, at, path) })
	}
	return paths, group.Wait()
}

func (d *Downloader) fileOrFolder(ctx context.Context, at Location, path string) error {
	notFound := error(statusError{http.StatusNotFound, "no key begins so"})
	if !at.IsS3() || !at.IsFolder() {
		err := d.file(ctx, at, edition{}, path)
		if !at.IsS3() || !hasStatus(err, http.StatusNotFound) {
			return failure("get", at, err)
		}
		notFound = err
	}
	var objects []object
	var err error
	Persist(ctx, func() (int64, bool) {
		objects, err = d.Client.list(ctx, at)
		return 0, IsPassing(err)
	})
	if err == nil && len(objects) == 0 {
		err = notFound
	}
	if err == nil {
		err = d.makeFolders(objects, path)
	}
	if err != nil {
		return failure("get", at, err)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(downloadsAtOnce)
	for _, o := range objects {
		if file := at.Below(o.name); !file.IsFolder() {
			group.Go(func() error { return failure("get", file, d.file(ctx, file, o.edition, filepath.Join(path, o.name))) })
		}
	}
	return group.Wait()
}

// makeFolders checks that objects can be files below a path, and makes their folders.
func (d *Downloader) makeFolders(objects []object, path string) error {
	var size int64
	isFolder := map[string]bool{}
	for _, o := range objects {
		if name := strings.TrimSuffix(o.name, "/"); o.name != "" && (!fs.ValidPath(name) || name == ".") {
			return fmt.Errorf("its key %.200q cannot be a file's name; name the files that you need one by one", o.name)
		}
		for folder := filepath.Dir(o.name); !isFolder[folder]; folder = filepath.Dir(folder) {
			isFolder[folder] = true
		}
		size = files.AddSize(size, o.Size)
	}
	for _, o := range objects {
		if isFolder[o.name] {
			return fmt.Errorf("%.200q is both a file and a folder in it; name the files that you need one by one", o.name)
		}
	}
	if err := d.checkSize(size); err != nil {
		return err
	}
	for folder := range isFolder {
		// A CID covers the mode, which must therefore not depend on the umask.
		folder = filepath.Join(path, folder)
		if err := cmp.Or(os.MkdirAll(folder, 0o755), os.Chmod(folder, 0o755)); err != nil {
			return usercache.Unusable(err)
		}
	}
	return nil
}

func (d *Downloader) checkSize(bytes int64) error {
	if err := files.CheckSize(bytes); err != nil || d.CheckSize == nil {
		return err
	}
	return d.CheckSize(bytes)
}

func (d *Downloader) count(done, expected int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.done, d.expected = d.done+done, d.expected+expected
	if d.Progress != nil {
		d.Progress(d.done, d.expected)
	}
}

// edition tells one version of a file from another. At most one of ETag and Modified is set, and Size is -1 if unknown.
type edition struct {
	ETag     string `json:"etag,omitempty"`
	Modified string `json:"modified,omitempty"`
	Size     int64  `json:"size"`
}

// is reports whether two editions are sure to have the same bytes.
func (e edition) is(other edition) bool {
	return e.ETag+e.Modified != "" && e.ETag == other.ETag && e.Modified == other.Modified &&
		(e.Size == other.Size || min(e.Size, other.Size) < 0)
}

// holding is what the cache has of a file.
type holding struct {
	edition
	isWhole bool
	// partBytes is the length of a part that can be resumed.
	partBytes int64
}

// answer is a file's content from an offset on.
type answer struct {
	edition
	body   io.ReadCloser
	offset int64
}

// transfer is the download of one file.
type transfer struct {
	*Downloader
	at    Location
	entry *usercache.Entry
	part  *os.File
	// reached is the length of the part, and counted how much of that the progress has been told.
	reached, counted int64
	announced        bool
}

// file gives one file a path. If the cache has the edition that a listing has just shown, the server is not asked again.
func (d *Downloader) file(ctx context.Context, at Location, listed edition, path string) error {
	entry, err := d.Cache.Lock(ctx, strings.Join([]string{at.Endpoint, at.String(), at.Access.User, at.Access.Query}, "\x00"))
	if err != nil {
		return err
	}
	defer entry.Unlock()
	t := &transfer{Downloader: d, at: at, entry: entry}
	if t.part, err = entry.OpenPart(); err != nil {
		return err
	}
	defer t.part.Close()
	if have := t.holding(); !have.isWhole || !have.is(listed) {
		Persist(ctx, func() (int64, bool) {
			err = t.try(ctx)
			return t.reached, IsPassing(err)
		})
	}
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return entry.LinkTo(path)
}

func (t *transfer) holding() (have holding) {
	if json.Unmarshal(t.entry.Note(), &have.edition) != nil || !have.is(have.edition) {
		return holding{}
	}
	have.isWhole = t.entry.IsWhole()
	if info, err := t.part.Stat(); err == nil && !have.isWhole {
		have.partBytes = info.Size()
	}
	return have
}

// try makes one request, and stores what it brings.
func (t *transfer) try(ctx context.Context) error {
	open, have := t.Client.openHTTP, t.holding()
	if t.at.IsS3() {
		open = t.Client.openS3
	}
	a, err := open(ctx, t.at, have)
	switch {
	case have.isWhole && hasStatus(err, http.StatusNotModified):
		return nil
	case have.partBytes > 0 && hasStatus(err, http.StatusRequestedRangeNotSatisfiable):
		return cmp.Or(t.entry.Begin(t.part, nil), errAgain)
	case err != nil:
		return err
	}
	defer a.body.Close()
	switch {
	case have.isWhole && have.is(a.edition):
		return nil
	case a.offset == 0:
		note, _ := json.Marshal(a.edition) // texts and a number always encode
		err = t.entry.Begin(t.part, note)
	case a.offset != have.partBytes || !have.is(a.edition): // two versions must never be joined
		err = cmp.Or(t.entry.Begin(t.part, nil), errAgain)
	}
	if err != nil {
		return err
	}
	return t.store(a)
}

func (t *transfer) store(a *answer) error {
	if err := t.checkSize(a.Size); err != nil {
		return err
	} else if err := files.CheckRoom(filepath.Dir(t.part.Name()), a.Size-a.offset); err != nil {
		return usercache.Unusable(err)
	}
	if !t.announced {
		t.announced = true
		t.count(0, max(a.Size, 0))
	}
	t.reached = a.offset
	if _, err := io.Copy(t, a.body); err != nil {
		return err
	}
	switch {
	case t.reached < a.Size:
		return io.ErrUnexpectedEOF
	case t.reached > a.Size && a.Size >= 0:
		return cmp.Or(t.entry.Begin(t.part, nil), errors.New("the server sent more than the file's size"))
	}
	return t.entry.Finish(t.part)
}

// Write adds to the part. It checks the size as it goes, since a server need not say that in advance.
func (t *transfer) Write(p []byte) (int, error) {
	if err := t.checkSize(t.reached + int64(len(p))); err != nil {
		return 0, err
	}
	n, err := t.part.WriteAt(p, t.reached)
	t.reached += int64(n)
	t.count(max(t.reached-t.counted, 0), 0)
	t.counted = max(t.counted, t.reached)
	return n, usercache.Unusable(err)
}
