package transfer

import (
	"bufio"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/sync/semaphore"

	"forage/internal/files"
	"forage/internal/wire"
)

// fetchesPerSite bounds the streams of files from one site, so that a slow one holds up no other.
const fetchesPerSite = 16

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
	body   *bufio.Reader
	site   peer.ID
	offset int64
	began  time.Time
	link   *link
	close  func()
}

// request asks a site for a file. It returns an error if the answer is no, and otherwise a download that must be closed.
func (t *Transfer) request(ctx context.Context, site peer.ID, request *fileRequest) (_ *download, err error) {
	var undo []func()
	d := &download{site: site, offset: request.Offset, close: sync.OnceFunc(func() {
		for _, step := range undo {
			step()
		}
	})}
	defer func() {
		if err != nil {
			d.close()
		}
	}()
	if request.Within > 0 {
		stored, _ := t.turns.LoadOrStore(site, semaphore.NewWeighted(fetchesPerSite))
		turn := stored.(*semaphore.Weighted)
		if err := turn.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		undo = append(undo, func() { turn.Release(1) })
	}
	undo = append(undo, t.Mesh.Hold(site))
	var stream network.Stream
	if stream, err = t.Mesh.NewStream(ctx, site, filesProtocol); err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = stream.Reset() })
	undo = append(undo, func() {
		stop()
		if d.remaining() > 0 && request.Within >= d.Size {
			_ = stream.Reset()
		}
		_ = stream.Close()
	})
	d.link = &link{ctx: ctx, stream: steady{stream}}
	d.body = bufio.NewReaderSize(d.link, 16<<10)
	if err := wire.Write(steady{stream}, request); err != nil {
		return nil, err
	}
	if d.fileAnswer, err = wire.Read[fileAnswer](d.body, requestBytes); err != nil {
		return nil, err
	}
	d.link.limit, d.link.total, d.began = t.incoming, &t.totals.received, time.Now()
	d.link.bytes = 0
	d.link.add(d.body.Buffered())
	return d, d.err()
}

// remaining is how much of the promised stream has yet to come.
func (d *download) remaining() int64 { return d.Size - d.offset - d.link.bytes }

// tell sends a request for its effect alone.
func (t *Transfer) tell(ctx context.Context, site peer.ID, request *fileRequest) error {
	ctx, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	d, err := t.request(ctx, site, request)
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
