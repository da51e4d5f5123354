package service

import (
	"context"
	"errors"
	"io"

	"forage/api"
	"forage/internal/files"
	"forage/job"
)

// Upload takes an input for a job that the caller is about to submit. The content is a CAR stream.
func (d *Data) Upload(ctx context.Context, c Caller, cid string, content io.Reader) (err error) {
	receive := func(content io.Reader) error { return d.receive(job.File{CID: cid}, content) }
	if c.keptFor != "" {
		err = d.keeping.receive(ctx, c, content, receive)
	} else {
		err = receive(content)
	}
	if err == nil {
		d.curator.Uploaded(c.user, cid)
	}
	return err
}

func (d *Data) receive(file job.File, content io.Reader) error {
	err := d.cache.Store(files.Arrival{File: file}, content)
	if errors.Is(err, files.ErrCorrupt) || errors.Is(err, files.ErrBadCID) || errors.Is(err, io.ErrUnexpectedEOF) {
		return Refuse(api.CodeBadUpload,
			"the upload was refused: %v; if the file was being written, try again once it is complete", err)
	}
	return d.explainFullCache(err)
}

// ContentSink takes a file as a CAR stream.
type ContentSink interface {
	// Expect gives the file's CID and the size of its whole stream. It comes before any Write, and perhaps again.
	Expect(cid string, size int64)
	io.Writer
}

// ContentRequest says which part of a file's stream is wanted, and where it goes.
type ContentRequest struct {
	Offset int64
	// Damaged says that the caller has found a fault in the stream, so the site should check its copy first.
	Damaged bool
	// Looking says that outputs do not count as fetched, since the caller may keep only a part of them.
	Looking bool
	To      ContentSink
}

// Content sends a file that the caller may read. If this site lacks the file, then it is sent as it arrives.
func (d *Data) Content(ctx context.Context, c Caller, ref string, wanted ContentRequest) error {
	data, err := d.lookUpToRead(ctx, c, ref)
	if err != nil {
		return err
	}
	return d.send(ctx, c.user, data.CID, wanted)
}

// send sends a file with the rights of a user.
func (d *Data) send(ctx context.Context, user, cid string, wanted ContentRequest) error {
	bring := func() (fetched bool, err error) {
		return d.curator.Bring(ctx, user, cid, func(size int64) io.Writer {
			wanted.To.Expect(cid, size)
			return &files.Skipping{To: wanted.To, Bytes: wanted.Offset}
		})
	}
	fetched, err := bring()
	if err == nil && !fetched && wanted.Damaged && errors.Is(d.cache.Check(cid), files.ErrCorrupt) {
		d.log.Warn("gave up a damaged copy of a file", "cid", cid)
		if fetched, err = bring(); errors.Is(err, files.ErrMissing) {
			err = files.ErrCorrupt
		}
	}
	if fetched {
		d.cache.Unprotect(cid)
	} else if err == nil {
		err = d.sendCached(cid, wanted)
	}
	if err != nil {
		return d.unavailable(user, cid, err)
	}
	return nil
}

func (d *Data) sendCached(cid string, wanted ContentRequest) error {
	file, err := d.cache.OpenAt(cid, wanted.Offset)
	if err != nil {
		return err
	}
	defer file.Close()
	wanted.To.Expect(cid, file.Size)
	_, err = io.CopyBuffer(wanted.To, io.LimitReader(file, file.Size), make([]byte, min(file.Size, 256<<10)))
	return err
}
