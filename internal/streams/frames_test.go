package streams

import (
	"bytes"
	"io"
	"strings"
	"testing"
)

// recording is a connection that reads back what was written to it.
type recording struct{ bytes.Buffer }

func (*recording) Close() error { return nil }

func TestDataOfAnySizeArrivesWhole(t *testing.T) {
	for _, size := range []int{0, 1, maxFrameBytes, maxFrameBytes + 1, 3 * maxFrameBytes} {
		conn, sent := NewConn(&recording{}), bytes.Repeat([]byte("abcdefg"), size)[:size]
		if err := conn.Send(Errors, sent); err != nil {
			t.Fatal(err)
		}
		var got []byte
		kind, payload, err := conn.Receive()
		for ; err == nil && kind == Errors; kind, payload, err = conn.Receive() {
			got = append(got, payload...)
		}
		if err != io.EOF || !bytes.Equal(got, sent) { //nolint:errorlint // A clean end is io.EOF itself.
			t.Errorf("%d bytes arrive as %d, and then %v", size, len(got), err)
		}
	}
}

func TestAFrameOverTheLimitIsRefused(t *testing.T) {
	_, _, err := NewConn(&recording{*bytes.NewBufferString("\x01\x01\x00\x01")}).Receive()
	if err == nil || !strings.Contains(err.Error(), "65537 bytes and the limit is 65536") {
		t.Errorf("got %v", err)
	}
}

// FuzzFrames checks that the frames which are read from any bytes are written as those same bytes.
func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x01\x00\x00\x02hi\x04\x00\x00\x04\x00\x18\x00\x50\x04\x00\x00\x01x\x05\x00\x00\x01\x07"))
	f.Add([]byte("\x09\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, input []byte) {
		from, again := NewConn(&recording{*bytes.NewBuffer(bytes.Clone(input))}), &recording{}
		for kind, payload, err := from.Receive(); err == nil; kind, payload, err = from.Receive() {
			if _, isSize := SizeIn(payload); isSize != (len(payload) >= 4) {
				t.Errorf("%q is a size: %v", payload, isSize)
			}
			if err := NewConn(again).Send(kind, payload); err != nil {
				t.Fatal(err)
			}
		}
		if !bytes.HasPrefix(input, again.Bytes()) {
			t.Errorf("%q is written as %q", input, again.Bytes())
		}
	})
}
