package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"testing"
)

type older struct {
	Text string `cbor:"1,keyasint"`
}

type newer struct {
	Text  string `cbor:"1,keyasint"`
	Added []int  `cbor:"2,keyasint"`
}

func framed(t *testing.T) []byte {
	var frame bytes.Buffer
	if err := Write(&frame, newer{Text: "not UTF-8: \xff", Added: []int{1}}); err != nil {
		t.Fatal(err)
	}
	return frame.Bytes()
}

func read(data []byte, limit int) (older, error) {
	return Read[older](bufio.NewReader(bytes.NewReader(data)), limit)
}

func TestAnOlderReaderKeepsEveryByteThatItKnows(t *testing.T) {
	if got, err := read(framed(t), 100); err != nil || got.Text != "not UTF-8: \xff" {
		t.Fatalf("%q, %v", got.Text, err)
	}
}

func TestBadFramesAreToldApart(t *testing.T) {
	frame := framed(t)
	if _, err := read(frame, 4); !errors.Is(err, ErrTooLarge) {
		t.Errorf("over the limit: %v", err)
	}
	if _, err := read(frame[:1], 100); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("cut short: %v", err)
	}
	if _, err := read(nil, 100); !errors.Is(err, io.EOF) {
		t.Errorf("between frames: %v", err)
	}
}

func TestAFullOutboxRefuses(t *testing.T) {
	if outbox := NewOutbox[int](1); !outbox.Put(1) || outbox.Put(2) {
		t.Fatal("an outbox for one frame took none, or two")
	}
}

func TestWhatNoReaderWouldAcceptIsNotWritten(t *testing.T) {
	var sent bytes.Buffer
	for _, err := range []error{Write(&sent, make([]byte, MaxFrame)), Write(&sent, make([]bool, 1<<18+1))} {
		if !errors.Is(err, ErrTooLarge) || sent.Len() > 0 {
			t.Errorf("%d bytes were written, and the error is %v", sent.Len(), err)
		}
	}
}
