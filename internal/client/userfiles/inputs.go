// Package userfiles moves files between a user's folders and the peer. It always runs in a process of that user,
// because the peer never opens a path that a user names.
//
// Towards the peer, [Inputs] hashes a submission's files and uploads them, and folder.go decides which files of a
// submit folder go along. From the peer, [Fetch] writes a job's outputs into a folder. [Put], [Get] and [Pin] do the
// work of `forage data`. [Servers] brings what URLs and registries have, and an [Upload] writes a task's outputs to URLs.
//
// A [Delivery] writes one task's outputs among the user's own files, with nobody watching. So it has stricter rules,
// which are in rules.go: it overwrites nothing that has changed since the submit, and accepts only the files that the
// job asked for. It writes files (merge.go), and moves and removes them (moves.go), one open folder at a time (places.go).
// A peer under another account sends its deliveries to [Serve], in a process that it starts as the user.
//
// Each function waits for any goroutine that it starts.
package userfiles

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"forage/api"
	"forage/internal/files"
	"forage/internal/mount/serve"
	"forage/job"
)

const (
	programMode = 0o755
	// askFirstBytes is the total size of inputs from which Submit asks whether the job would be accepted, before it
	// uploads them.
	askFirstBytes = 1 << 20
	// uploadsAtOnce is how many small inputs are uploaded in parallel, which lets the peer sync them to disk
	// together.
	uploadsAtOnce = 8
)

// Inputs are the input files of a submission, scanned and ready to upload. Each path is read once,
// however many jobs name it. The zero value has none.
type Inputs struct {
	// Warnings are about these files. Submit adds them to the receipt's.
	Warnings   []string
	Meter      Meter
	CacheLimit CacheLimit

	// trees are the inputs to upload, each once. known has their CIDs.
	trees   []*files.Tree
	known   map[string]bool // by CID
	scanned map[scanKey]*files.Tree
	// snapshots has the submit folders that have been scanned.
	snapshots map[scanKey]*Snapshot
	// hasStandIns marks inputs that serve only for a dry run.
	hasStandIns bool
	// reading is nil between scans.
	reading *reading
}

// scanKey identifies a scan: what is a path or a script's text, and how is the way in which it was scanned.
type scanKey struct{ how, what string }

const asItIs = "as it is"

// once runs a scan, unless one with the same key has been run. It adds the result to the inputs to upload.
func (in *Inputs) once(key scanKey, scan func() (*files.Tree, error)) (*files.Tree, error) {
	if tree := in.scanned[key]; tree != nil {
		return tree, nil
	}
	tree, err := scan()
	if err != nil {
		return nil, err
	}
	if in.known == nil {
		in.known, in.scanned = map[string]bool{}, map[scanKey]*files.Tree{}
	}
	in.scanned[key] = tree
	if !in.known[tree.CID()] {
		in.known[tree.CID()], in.trees = true, append(in.trees, tree)
	}
	return tree, nil
}

// AddAs scans a file or folder, and makes it an input of spec.
func (in *Inputs) AddAs(ctx context.Context, spec *job.Spec, source, place string) error {
	tree, err := in.Scan(ctx, source)
	if err == nil {
		spec.Inputs = append(spec.Inputs, job.Input{Path: place, CID: tree.CID(), Size: tree.Size()})
	}
	return err
}

// Scan hashes a file or folder as it is.
func (in *Inputs) Scan(ctx context.Context, path string) (*files.Tree, error) {
	defer in.beginReading(path, 0)()
	tree, err := in.once(scanKey{asItIs, path}, func() (*files.Tree, error) { return files.ScanVetted(ctx, path, in.reading.vet) })
	return tree, unusable(path, err)
}

func unusable(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot use the input %s: %w", path, err)
}

// ScanScript hashes a text as an executable file.
func (in *Inputs) ScanScript(ctx context.Context, text string) (*files.Tree, error) {
	return in.once(scanKey{"script", text}, func() (*files.Tree, error) {
		return files.ScanAs(ctx, "the script", programMode, func() (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader(text)), nil
		})
	})
}

// ScanStandIn hashes a name in place of content that has not been fetched. The inputs can then not be uploaded.
func (in *Inputs) ScanStandIn(ctx context.Context, name string) (*files.Tree, error) {
	in.hasStandIns = true
	return in.ScanScript(ctx, name)
}

// ScanMount hashes a copy of a mount as it is now, for a site that cannot serve it. It refuses one of more than some bytes.
func (in *Inputs) ScanMount(ctx context.Context, m *job.Mount, limit int64) (*files.Tree, error) {
	return in.once(scanKey{"mount", m.Path}, func() (*files.Tree, error) {
		archive, err := serve.NewArchive(ctx, *m, limit)
		if err != nil {
			return nil, err
		}
		defer in.beginReading(m.Path, 0)()
		watcher, _ := in.reading.vet(0) // the archive has a limit of its own
		tree, err := files.ScanWritten(ctx, m.Path, func(w io.Writer) error { return archive.Write(ctx, io.MultiWriter(w, watcher)) })
		watcher = io.Discard // the upload writes the archive again
		return tree, err
	})
}

// ScanProgram hashes a file in a form that can run. It makes the file executable. If the file is a script that was
// saved on Windows, it also removes the byte-order mark and converts the line ends.
func (in *Inputs) ScanProgram(ctx context.Context, path string) (*files.Tree, error) {
	return in.once(scanKey{"program", path}, func() (*files.Tree, error) {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			return in.Scan(ctx, path)
		}
		if info.Size() < askRoomBytes && savedOnWindows(path) { // it is converted in memory
			text, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			return in.ScanScript(ctx, strings.ReplaceAll(strings.TrimPrefix(string(text), byteOrderMark), "\r\n", "\n"))
		}
		if info.Mode()&0o100 != 0 {
			return in.Scan(ctx, path)
		}
		defer in.beginReading(path, 0)()
		tree, err := files.ScanFileAs(ctx, path, programMode, in.reading.vet)
		return tree, unusable(path, err)
	})
}

const byteOrderMark = "\ufeff"

// savedOnWindows reports whether a file's #! line has a byte-order mark or a carriage return, either of which stops
// it from running.
func savedOnWindows(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 256)
	n, _ := file.Read(head)
	line, _, _ := bytes.Cut(head[:n], []byte("\n"))
	return bytes.HasPrefix(line, []byte(byteOrderMark+"#!")) ||
		bytes.HasPrefix(line, []byte("#!")) && bytes.HasSuffix(line, []byte("\r"))
}

// Submit uploads the inputs and submits the job. If there is much to upload, it first asks whether the job would be
// accepted, so that a refusal wastes no upload.
func (in *Inputs) Submit(ctx context.Context, client *api.Client, submission *api.Submission) (api.Receipt, error) {
	var size int64
	for _, tree := range in.trees {
		size += tree.Size()
	}
	if size >= askFirstBytes || len(in.trees) > uploadsAtOnce {
		if _, err := client.Preview(ctx, submission); err != nil {
			return api.Receipt{}, err
		}
	}
	if err := in.Upload(ctx, client); err != nil {
		return api.Receipt{}, err
	}
	receipt, err := client.Submit(ctx, submission)
	receipt.Warnings = slices.Insert(receipt.Warnings, 0, in.Warnings...)
	return receipt, err
}

// Upload sends the small inputs in parallel. It then sends the large ones one at a time, and shows their progress.
func (in *Inputs) Upload(ctx context.Context, client *api.Client) error {
	if in.hasStandIns {
		return errors.New("this command cannot fetch the job's URLs or its image; use `forage submit`")
	}
	one := func(ctx context.Context, tree *files.Tree, meter Meter) error {
		return send(tree, meter, "sending inputs", func(r io.Reader) error { return client.Upload(ctx, tree.CID(), r) })
	}
	small, sending := errgroup.WithContext(ctx)
	small.SetLimit(uploadsAtOnce)
	for _, tree := range in.trees {
		if tree.Size() < job.LargeBytes {
			small.Go(func() error { return one(sending, tree, nil) })
		}
	}
	err := small.Wait()
	for _, tree := range in.trees {
		if err == nil && tree.Size() >= job.LargeBytes {
			err = one(ctx, tree, in.Meter)
		}
	}
	return err
}
