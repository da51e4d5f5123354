package worker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"

	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/task/workerwire"
	"forage/job"
)

// errLink marks a transfer that failed for want of the peer, and so is tried again.
var errLink = errors.New("the connection to the peer broke")

// transfer is a connection for one file. It notes its own failures, so that they can be told from those of the disk.
type transfer struct {
	conn   net.Conn
	broken bool
}

func (t *transfer) Read(p []byte) (int, error) {
	n, err := t.conn.Read(p)
	t.broken = t.broken || err != nil
	return n, err
}

func (t *transfer) Write(p []byte) (int, error) {
	n, err := t.conn.Write(p)
	t.broken = t.broken || err != nil
	return n, err
}

// withPeer calls use on new connections until one lasts, however long the peer is away.
func (w *worker) withPeer(ctx context.Context, hello workerwire.Hello, use func(*transfer) error) error {
	try := func() error {
		ctx, hangUp := context.WithCancel(ctx)
		defer hangUp()
		conn, err := w.dial(ctx, hello)
		if err != nil {
			return errLink
		}
		t := &transfer{conn: conn}
		if err := use(t); err == nil || !t.broken {
			return err
		}
		return errLink
	}
	for {
		if err := try(); !errors.Is(err, errLink) {
			return err
		}
		if !clock.Sleep(ctx, w.redialPeriod()) {
			return context.Cause(ctx)
		}
	}
}

// returnLog returns a short log as text, and sends a long one to the peer as a file. The log must have ended.
func (a *attempt) returnLog(l *log) job.Log {
	if l.cut != "" {
		a.warn(l.cut)
	}
	if l.spool == nil {
		return job.Log{Text: l.text}
	}
	var cid string
	tree, err := files.ScanBytes(a.logCtx, l.spool, l.size)
	if err == nil {
		cid, err = a.send(a.logCtx, tree, func(write func() error) error { return write() })
	}
	if err != nil {
		a.recordError(fmt.Errorf("return a log: %w", err))
	}
	return job.Log{CID: cid}
}

// checkResult refuses a result that could never be stored, before any of it is read.
func (w *worker) checkResult(bytes int64) error {
	if err := files.CheckSize(bytes); err != nil {
		return err
	}
	if disk := w.peersDisk.Load(); disk > 0 && bytes > disk {
		return fmt.Errorf("it takes %s, counting the holes in sparse files, and the site's whole disk has %s; compress it, "+
			"or have the job run at another site", job.FormatBytes(bytes), job.FormatBytes(disk))
	}
	return nil
}

// send returns the tree's CID once the peer has stored it. The tree's files are read inside as, which sets the rights.
func (a *attempt) send(ctx context.Context, tree *files.Tree, as func(func() error) error) (string, error) {
	put := &workerwire.Put{Attempt: a.Attempt, CID: tree.CID(), Size: tree.Size()}
	err := a.worker.withPeer(ctx, workerwire.Hello{Put: put}, func(t *transfer) error {
		err := as(func() error {
			_, err := tree.WriteTo(t)
			return err
		})
		if err == nil {
			_, err = readReply(bufio.NewReader(t))
		}
		return err
	})
	if err != nil {
		return "", err
	}
	return put.CID, nil
}
