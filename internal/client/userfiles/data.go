package userfiles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"forage/api"
	"forage/internal/client/remote"
	"forage/internal/clock"
	"forage/internal/files"
)

// Put stores a file or folder at the site, and pins it. The name may be empty.
func Put(ctx context.Context, client *api.Client, path, name string, meter Meter) (api.Data, error) {
	return put(ctx, client, path, path, name, meter)
}

// Put is like the function Put, but also takes a URL.
func (s *Servers) Put(ctx context.Context, client *api.Client, source, name string) (api.Data, error) {
	if !remote.IsURL(source) {
		return Put(ctx, client, source, name, s.Meter)
	}
	copies, err := s.Download(ctx, []string{source})
	if err != nil {
		return api.Data{}, err
	}
	return put(ctx, client, copies[source], remote.Redact(source), name, s.Meter)
}

// put calls the path by another name in its messages.
func put(ctx context.Context, client *api.Client, path, shown, name string, meter Meter) (api.Data, error) {
	progress := &reading{meter: meter, limit: CacheLimitAt(ctx, client), what: shown}
	tree, err := files.ScanVetted(ctx, path, progress.vet)
	progress.end()
	if err != nil {
		return api.Data{}, fmt.Errorf("cannot store %s: %w", shown, err)
	}
	var data api.Data
	err = send(tree, meter, "storing "+shown, func(stream io.Reader) (err error) {
		data, err = client.PutData(ctx, tree.CID(), name, tree.Size(), stream)
		return err
	})
	return data, err
}

// Got says what Get wrote.
type Got struct {
	CID  string `json:"cid"`
	Path string `json:"path"`
	Size int64  `json:"size_bytes"`
}

// Get writes a file or folder, given by name or CID, to a path. If path is "", it uses the data's name in the current
// folder. If the path is an existing folder, a file is put into it and a folder is merged with it. If the path is a
// link, Get follows it. If it is a device or a pipe, Get writes into it.
func Get(ctx context.Context, client *api.Client, ref, path string, meter Meter) (Got, error) {
	data, err := client.Data(ctx, ref, false)
	if err != nil {
		return Got{}, err
	}
	name := cmp.Or(data.Name, data.CID)
	if err := files.CheckName(name); err != nil {
		name = data.CID
	}
	got := Got{CID: data.CID, Path: cmp.Or(path, name)}
	write := func(dir, place string) (err error) {
		got.Size, err = receive(opener(ctx, client, data.CID), meter, "getting "+ref, func(stream io.Reader) error {
			return unpack(dir, func(root *os.Root) error { return files.Unpack(stream, data.CID, root, place) })
		})
		return err
	}
	switch info, err := os.Stat(got.Path); {
	case err == nil && info.IsDir() || strings.HasSuffix(got.Path, "/"):
	case err != nil || path == "":
		err = write(filepath.Dir(got.Path), filepath.Base(got.Path))
		return got, err
	case files.Special(info.Mode()):
		got.Size, err = catInto(ctx, client, ref, path, meter)
		return got, err
	default:
		if path, err = filepath.EvalSymlinks(path); err == nil {
			err = write(filepath.Dir(path), filepath.Base(path))
		}
		return got, err
	}
	if err = write(got.Path, "."); errors.Is(err, files.ErrNoFolder) && path != "" {
		err = write(path, name)
		got.Path = filepath.Join(path, name)
	} else if errors.Is(err, files.ErrNoFolder) {
		err = fmt.Errorf("cannot write the file %s: a folder has that name; give another with --to", name)
	}
	return got, err
}

// Cat writes the content of a single file, given by name or CID, to a writer.
func Cat(ctx context.Context, client *api.Client, ref string, to io.Writer, meter Meter) error {
	_, err := cat(ctx, client, ref, to, meter)
	return err
}

func cat(ctx context.Context, client *api.Client, ref string, to io.Writer, meter Meter) (size int64, err error) {
	data, err := client.Data(ctx, ref, false)
	if err != nil {
		return 0, err
	}
	return receive(opener(ctx, client, data.CID), meter, "getting "+ref, func(stream io.Reader) error {
		_, err := io.Copy(to, files.Cat(stream, data.CID))
		return err
	})
}

// catInto writes the content of a single file into an existing device or pipe.
func catInto(ctx context.Context, client *api.Client, ref, path string, meter Meter) (size int64, err error) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return 0, fmt.Errorf("cannot write %s: %w; give another path with --to", path, errors.Unwrap(err))
	}
	size, err = cat(ctx, client, ref, f, meter)
	return size, errors.Join(err, f.Close())
}

func opener(ctx context.Context, client *api.Client, cid string) streamOpener {
	return func(from api.Position) (*api.Content, error) { return client.Content(ctx, cid, from) }
}

// Pin brings some data to the site, and keeps it there. The name may be empty.
func Pin(ctx context.Context, client *api.Client, ref, name string, meter Meter) (api.Data, error) {
	data, err := client.Data(ctx, ref, false)
	if err == nil && !data.Here {
		data, err = client.Data(ctx, ref, true)
	}
	if err != nil {
		return data, err
	}
	progress := meter.start("bringing "+ref, data.Size)
	defer progress.End()
	watching, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() {
		for clock.Sleep(watching, 200*time.Millisecond) {
			if now, err := client.Data(watching, data.CID, false); err == nil && now.Arrived > 0 {
				progress.Reach(now.Arrived)
			}
		}
	})
	return client.PinData(ctx, data.CID, name)
}
