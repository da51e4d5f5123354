package transfer

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/files"
	"forage/internal/net/pace"
	"forage/internal/wire"
)

type fileRequest struct {
	CID string `cbor:"1,keyasint"`
	// The stream from Offset on follows the answer, if the whole has at most Within bytes.
	Offset int64 `cbor:"2,keyasint,omitempty"`
	Within int64 `cbor:"3,keyasint,omitempty"`
	// Home is set if the file is for another site's job. Only that site's word, or a pass, then counts.
	Home peer.ID `cbor:"4,keyasint,omitempty"`
	// User is the job's owner. Without Home, it is a user of the asking site whose right the replica is to judge.
	User   string `cbor:"5,keyasint,omitempty"`
	Passes []pass `cbor:"6,keyasint,omitempty"`
	// Challenge asks for proof that the site has the file, in place of the file.
	Challenge []byte `cbor:"7,keyasint,omitempty"`
	// Damaged says that the site's copy has failed verification.
	Damaged bool `cbor:"8,keyasint,omitempty"`
	// Release says that outputs which were left for the asking site need no longer be kept.
	Release bool `cbor:"9,keyasint,omitempty"`
}

// fileAnswer comes before the file's stream.
type fileAnswer struct {
	// Missing is also the answer to a site with no right to the file, unless the file has been announced. That site
	// then cannot learn that the file exists.
	Missing bool `cbor:"1,keyasint,omitempty"`
	// Size is 0 from a home that vouches for a file of which it has no copy.
	Size    int64 `cbor:"2,keyasint,omitempty"`
	Refused bool  `cbor:"3,keyasint,omitempty"`
	// Trouble is why the site cannot tell now.
	Trouble string `cbor:"4,keyasint,omitempty"`
	// Pass lets the asking site read the copies that other sites would give to the answering one.
	Pass  *pass  `cbor:"5,keyasint,omitempty"`
	Proof []byte `cbor:"6,keyasint,omitempty"`
	Terms `cbor:"7,keyasint,omitzero"`
	// Cap is the site's limit in bytes a second, which the Busy streams share.
	Cap  int64 `cbor:"8,keyasint,omitempty"`
	Busy int64 `cbor:"9,keyasint,omitempty"`
}

func (a *fileAnswer) err() error {
	switch {
	case a.Missing || a.Size < 0 || a.Busy < 0:
		return files.ErrMissing
	case a.Refused:
		return files.ErrRefused
	case a.Trouble != "":
		return errors.New(a.Trouble)
	}
	return nil
}

// download is an answer, with whatever follows it.
type download struct {
	fileAnswer
	site   peer.ID
	offset int64
	began  time.Time
	link   *link
	tail   tail
	close  func()
}

// request asks a site for a file, of which it expects so many bytes at most. It returns an error if the answer is no, and
// otherwise a download that must be closed.
func (t *Transfer) request(ctx context.Context, site peer.ID, request *fileRequest, expected int64) (_ *download, err error) {
	var undo []func()
	d := &download{site: site, offset: request.Offset, tail: tail{site: site, end: request.Offset}}
	d.close = sync.OnceFunc(func() {
		for _, step := range slices.Backward(undo) {
			step()
		}
	})
	defer func() {
		if err != nil {
			d.close()
		}
	}()
	endTurn, err := t.turnsAt(site).take(ctx, expected)
	if err != nil {
		return nil, err
	}
	undo = append(undo, endTurn, t.Mesh.Hold(site))
	opened, err := t.Mesh.NewStream(ctx, site, filesProtocol)
	if err != nil {
		return nil, err
	}
	stream := pace.Steady(opened, pace.Questions)
	stop := context.AfterFunc(ctx, func() { _ = stream.Reset() })
	undo = append(undo, func() {
		stop()
		if d.link == nil || d.remaining() > 0 && request.Within >= d.Size {
			_ = stream.Reset()
		}
		_ = stream.Close()
	})
	if err := wire.Write(stream, request); err != nil {
		return nil, err
	}
	buffered := bufio.NewReader(stream)
	if d.fileAnswer, err = wire.Read[fileAnswer](buffered, requestBytes); err != nil {
		return nil, err
	}
	d.link = &link{ctx: ctx, from: buffered, lane: laneOf(d.Size), limit: t.incoming, total: &t.totals.received}
	d.began = time.Now()
	return d, d.err()
}

// body returns the file's stream. The bytes that precede the download's offset come first.
func (d *download) body(before []byte) io.Reader {
	d.tail.data = slices.Clone(before)
	return bufio.NewReaderSize(io.MultiReader(bytes.NewReader(before), d), 16<<10)
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.link.Read(p)
	d.tail.add(p[:n], float64(d.link.bytes) <= tailBytes+tailRate*time.Since(d.began).Seconds())
	return n, err
}

// remaining is how much of the promised stream has yet to come.
func (d *download) remaining() int64 { return d.Size - d.offset - d.link.bytes }

// tell sends a request for its effect alone.
func (t *Transfer) tell(ctx context.Context, site peer.ID, request *fileRequest) error {
	ctx, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	d, err := t.request(ctx, site, request, 0)
	if err == nil {
		d.close()
	}
	return err
}

// Release tells a lender that it need no longer keep outputs that it holds for this site.
func (t *Transfer) Release(ctx context.Context, lender peer.ID, cid string) error {
	if err := t.tell(ctx, lender, &fileRequest{CID: cid, Release: true}); !errors.Is(err, files.ErrMissing) {
		return err
	}
	return nil
}
