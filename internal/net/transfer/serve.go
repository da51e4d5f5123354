package transfer

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/files"
	"forage/internal/net/pace"
	"forage/internal/wire"
)

func (t *Transfer) serveFile(opened network.Stream) {
	stream := pace.Steady(opened, pace.Questions)
	request, err := readRequest[fileRequest](stream)
	if err != nil || request.Offset < 0 || len(request.Passes) > maxPasses || files.CheckCID(request.CID) != nil {
		_ = stream.Reset()
		return
	}
	answer, err := t.answer(opened.Conn().RemotePeer(), &request)
	switch {
	case errors.Is(err, files.ErrRefused):
		answer = fileAnswer{Refused: true}
	case errors.Is(err, files.ErrMissing):
		answer = fileAnswer{Missing: true}
	case err != nil:
		answer = fileAnswer{Trouble: fmt.Sprintf("%.300s", err)}
	}
	if err = wire.Write(stream, answer); err == nil && 0 < answer.Size && answer.Size <= request.Within {
		err = t.send(stream, &request)
		t.totals.count(err)
	}
	if err != nil {
		_ = stream.Reset()
		return
	}
	_ = stream.Close()
}

// answer is given the asker's key, since passes name keys.
func (t *Transfer) answer(key peer.ID, request *fileRequest) (answer fileAnswer, err error) {
	site := t.Mesh.SiteOf(key)
	if request.Release {
		return answer, t.Rules.Release(t.ctx, site, request.CID)
	}
	answer.Terms = t.Rules.Terms(t.ctx, site, request.CID)
	if request.Home == t.Credentials.Site() || request.Home == t.Credentials.ID { // the first release knows only the key
		err = t.Rules.Vouch(t.ctx, site, request.User, request.CID)
	} else {
		err = t.admit(key, request, answer.Listed)
	}
	if err != nil {
		return answer, err
	}
	if request.Damaged {
		go t.check(request.CID)
	}
	if t.Cache.Has(request.CID) {
		answer.Size, answer.Cap, answer.Busy = t.Cache.Size(request.CID), t.Bandwidth, t.sending.Load()
	}
	if request.Challenge != nil && answer.Size > 0 {
		if answer.Proof, err = t.Cache.Proof(request.CID, request.Challenge); err != nil {
			return answer, err
		}
	}
	answer.Pass, err = t.issue(key, request.CID, time.Now())
	return answer, err
}

// admit judges a request that this site answers as a replica, and not as a job's home.
func (t *Transfer) admit(key peer.ID, request *fileRequest, listed bool) (err error) {
	if t.Cache.Size(request.CID) == 0 {
		return files.ErrMissing
	}
	admitted := false
	// What a lender may read for itself, or for one home, it may not read for another.
	if request.Home == "" {
		admitted, err = t.Rules.Admits(t.ctx, t.Mesh.SiteOf(key), request.User, request.CID)
	}
	for _, p := range request.Passes {
		if !admitted && err == nil && p.valid(key, request.CID) && !t.Mesh.Excluded(p.Signer) {
			admitted, err = t.Rules.Admits(t.ctx, t.Mesh.SiteOf(p.Signer), "", request.CID)
		}
	}
	switch {
	case admitted || err != nil:
		return err
	case listed:
		return files.ErrRefused
	}
	return files.ErrMissing
}

// check verifies this site's copy, since another's word is no reason to remove it.
func (t *Transfer) check(cid string) {
	if _, busy := t.checking.LoadOrStore(cid, true); busy {
		return
	}
	defer t.checking.Delete(cid)
	if err := t.Cache.Check(cid); errors.Is(err, files.ErrCorrupt) {
		t.Log.Warn("gave up a damaged copy of a file", "cid", cid, "error", err)
	}
}

func (t *Transfer) send(stream *pace.Stream, request *fileRequest) error {
	file, err := t.Cache.OpenAt(request.CID, request.Offset)
	if err != nil {
		return err
	}
	defer file.Close()
	t.sending.Add(1)
	defer t.sending.Add(-1)
	began, promised := time.Now(), file.Size-request.Offset
	stream.Lane = laneOf(file.Size)
	out := &link{ctx: t.ctx, to: stream, lane: stream.Lane, limit: t.outgoing, total: &t.totals.sent}
	sent, err := io.CopyBuffer(out, io.LimitReader(file, promised), make([]byte, min(max(promised, 1), 256<<10)))
	if err == nil && sent < promised {
		t.check(request.CID)
		return io.ErrUnexpectedEOF
	}
	if err == nil && sent >= sizeableBytes {
		// Much may still be on its way, until the other side hangs up.
		if _, end := stream.Read(make([]byte, 1)); errors.Is(end, io.EOF) {
			t.measure(t.Mesh.Remote(stream), sent, time.Since(began))
		}
	}
	return err
}
