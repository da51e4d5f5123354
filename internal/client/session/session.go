// Package session is the user's end of a stream to a task. A Session joins the user's terminal or standard streams to a
// command, and Forward leads a local port to a task's. Neither knows how a stream is opened.
package session

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"forage/internal/streams"
	"forage/job"
)

// ErrBroken is wrapped by the error of a stream that has ended before its command's exit was known.
var ErrBroken = errors.New("the connection to the task has ended")

// Session joins the user to one command, over one stream after another.
type Session struct {
	// Input is sent to the command, and may be nil. Keyboard is the standard input that it comes from.
	Input, Keyboard io.Reader
	Stdout, Stderr  io.Writer

	onTerminal bool
	// typed has what has been read of Input, and is closed at its end. It is made by the first Carry.
	typed    chan []byte
	received int64
}

// Terminal makes the session one with a terminal. It returns the size and the variables that the command should have.
func (s *Session) Terminal() (*job.Terminal, []string) {
	s.onTerminal = true
	return new(s.size()), []string{"TERM=" + cmp.Or(os.Getenv("TERM"), "dumb")}
}

// size is that of the user's terminal, or the usual one if there is none.
func (s *Session) size() job.Terminal {
	screen, _ := s.Stdout.(*os.File)
	keyboard, _ := s.Keyboard.(*os.File)
	for _, file := range [...]*os.File{screen, keyboard} {
		if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && rows > 0 {
			return job.Terminal{Rows: uint16(rows), Columns: uint16(columns)}
		}
	}
	return job.Terminal{Rows: 24, Columns: 80}
}

// Received counts the bytes of standard output so far.
func (s *Session) Received() int64 { return s.received }

// Rest returns a writer for the command's whole standard output, which passes on only what has not been received.
func (s *Session) Rest() io.Writer { return &skipping{to: s.Stdout, skip: s.received} }

type skipping struct {
	to   io.Writer
	skip int64
}

func (w *skipping) Write(p []byte) (int, error) {
	skipped := min(w.skip, int64(len(p)))
	w.skip -= skipped
	n, err := w.to.Write(p[skipped:])
	return int(skipped) + n, err
}

// Carry serves one stream until it ends, and returns the command's exit code. With a terminal, the user's is raw meanwhile,
// so that Ctrl-C and Ctrl-Z reach the command.
func (s *Session) Carry(ctx context.Context, stream io.ReadWriteCloser) (code int, err error) {
	conn := streams.NewConn(stream)
	conn.ExpectBeats()
	carrying, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(carrying, func() { _ = conn.Close() })
	if keyboard, isFile := s.Keyboard.(*os.File); s.onTerminal && isFile && s.Input != nil {
		if before, err := term.MakeRaw(int(keyboard.Fd())); err == nil { // it fails for a pipe, which needs no change
			defer func() { _ = term.Restore(int(keyboard.Fd()), before) }()
		}
	}
	if s.onTerminal {
		go s.sendSizes(carrying, conn)
	}
	go s.sendInput(carrying, conn, s.readInput())
	code, err = s.receive(conn)
	return code, cmp.Or(ctx.Err(), err)
}

func (s *Session) receive(conn *streams.Conn) (code int, err error) {
	for err == nil {
		kind, data, streamErr := conn.Receive()
		switch {
		case errors.Is(streamErr, streams.ErrSilent):
			return 0, fmt.Errorf("%w: %w", ErrBroken, streamErr)
		case streamErr != nil:
			return 0, ErrBroken
		case kind == streams.Data:
			s.received += int64(len(data))
			_, err = s.Stdout.Write(data)
		case kind == streams.Errors:
			_, err = s.Stderr.Write(data)
		case kind == streams.Exit && len(data) > 0:
			return int(data[0]), nil
		}
	}
	return 0, err
}

// readInput reads on a goroutine that outlasts a stream, since a read cannot be taken back.
func (s *Session) readInput() <-chan []byte {
	if s.typed != nil {
		return s.typed
	}
	s.typed = make(chan []byte)
	go func() {
		defer close(s.typed)
		buffer := make([]byte, 64<<10)
		for more := s.Input != nil; more; {
			n, err := s.Input.Read(buffer)
			if n > 0 {
				s.typed <- bytes.Clone(buffer[:n])
			}
			more = err == nil
		}
	}()
	return s.typed
}

func (s *Session) sendInput(ctx context.Context, conn *streams.Conn, typed <-chan []byte) {
	for {
		select {
		case <-ctx.Done():
			return
		case data, more := <-typed:
			if !more {
				_ = conn.Send(streams.End, nil) // the receiving side reports a broken stream
				return
			} else if conn.Send(streams.Data, data) != nil {
				return
			}
		}
	}
}

func (s *Session) sendSizes(ctx context.Context, conn *streams.Conn) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	for conn.SendSize(s.size()) == nil {
		select {
		case <-ctx.Done():
			return
		case <-resized:
		}
	}
}
