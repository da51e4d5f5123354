package service

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"forage/api"
	"forage/internal/files"
)

// This file gives outputs as plain files, for a browser, which cannot unpack their stream.

// errSeenEnough ends a visit before the end of its stream.
var errSeenEnough = errors.New("the rest of the outputs is not wanted")

// ListOutputs lists the first files of an attempt's outputs. It reads them to learn their sizes.
func (ts *Tasks) ListOutputs(ctx context.Context, c Caller, name AttemptName) (api.OutputListing, error) {
	listing := api.OutputListing{Files: []api.OutputFile{}}
	err := ts.visitOutputs(ctx, c, name, func(entry files.Visited) error {
		if entry.Content == nil {
			return nil
		} else if len(listing.Files) == maxPage {
			listing.More = true
			return errSeenEnough
		}
		size, err := io.Copy(io.Discard, entry.Content)
		listing.Files = append(listing.Files, api.OutputFile{Number: len(listing.Files) + 1, Path: entry.Path, Size: size})
		return err
	})
	return listing, err
}

// OutputFile sends the file that has a number in the list of an attempt's outputs.
func (ts *Tasks) OutputFile(ctx context.Context, c Caller, name AttemptName, number int, to io.Writer) error {
	seen := 0
	err := ts.visitOutputs(ctx, c, name, func(entry files.Visited) error {
		if entry.Content == nil {
			return nil
		}
		seen++
		if seen != number {
			return nil
		}
		_, err := io.Copy(to, entry.Content)
		return cmp.Or(err, errSeenEnough)
	})
	if err == nil && (number < 1 || seen < number) {
		return Refuse(api.CodeNoOutputs, "those outputs have no file %d; their files are numbered from 1 to %d", number, seen)
	}
	return err
}

// OutputsZip sends all of an attempt's outputs as a ZIP archive. It does not compress them, which would cost the peer a core.
func (ts *Tasks) OutputsZip(ctx context.Context, c Caller, name AttemptName, to io.Writer) error {
	archive, now := zip.NewWriter(to), time.Now()
	err := ts.visitOutputs(ctx, c, name, func(entry files.Visited) error {
		header := &zip.FileHeader{Name: entry.Path, Method: zip.Store, Modified: now}
		header.SetMode(entry.Mode)
		if entry.Mode.IsDir() {
			header.Name += "/"
		}
		w, err := archive.CreateHeader(header)
		if err == nil && entry.Content != nil {
			_, err = io.Copy(w, entry.Content)
		} else if err == nil && entry.Target != "" {
			_, err = io.WriteString(w, entry.Target)
		}
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

// streamPipe is a ContentSink whose stream another goroutine reads. It gives the CID before the first byte.
type streamPipe struct {
	*io.PipeWriter
	cid chan string
}

func (p streamPipe) Expect(cid string, _ int64) {
	select {
	case p.cid <- cid:
	default:
	}
}

// visitOutputs calls visit for each entry of an attempt's outputs, with bytes that have been verified.
func (ts *Tasks) visitOutputs(ctx context.Context, c Caller, name AttemptName, visit func(files.Visited) error) error {
	stream, w := io.Pipe()
	defer context.AfterFunc(ctx, func() { stream.CloseWithError(ctx.Err()) })()
	sink, sent := streamPipe{w, make(chan string, 1)}, make(chan error, 1)
	go func() {
		err := ts.Outputs(ctx, c, name, ContentRequest{To: sink, Looking: true})
		w.CloseWithError(err)
		sent <- err
	}()
	var cid string
	select {
	case cid = <-sink.cid:
	case err := <-sent:
		return err
	}
	err := files.Visit(stream, cid, visit)
	stream.CloseWithError(errSeenEnough)
	switch {
	case errors.Is(err, errSeenEnough):
		return nil
	case errors.Is(err, files.ErrCorrupt):
		return Refuse(api.CodeDataDamaged, "this site's copy of those outputs is damaged; `forage fetch` looks for a sound one")
	}
	return cmp.Or(ctx.Err(), err)
}
