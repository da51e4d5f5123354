// Package wire encodes what Forage sends and stores: CBOR with integer keys. Unknown fields are ignored, so a later
// version may add some, and equal values encode equally, so they can be hashed and signed.
//
// On a connection each value is one frame, which is its length followed by its encoding. Write and Read handle one
// frame, and both refuse one over MaxFrame. An Outbox lets many goroutines queue values for one goroutine that writes
// them. Rest and Splice serve a connection that goes on as plain bytes after its opening frames.
package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/fxamacker/cbor/v2"
)

// MaxFrame is the most that any frame may hold.
const MaxFrame = 8 << 20

const maxMapPairs = 1 << 10

// ErrTooLarge is returned for a frame over the reader's or the writer's limit.
var ErrTooLarge = errors.New("message is too large")

var (
	// Strings go as bytes because arguments and file names need not be UTF-8. Sorted keys make
	// equal values encode equally, which hashes and signatures rely on.
	encoding = must(cbor.EncOptions{String: cbor.StringToByteString, Sort: cbor.SortCoreDeterministic}.EncMode())
	decoding = must(cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed,
		IndefLength:        cbor.IndefLengthForbidden,
		MaxNestedLevels:    16,
		MaxArrayElements:   1 << 18,
		MaxMapPairs:        maxMapPairs,
	}.DecMode())
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Marshal encodes v. It panics on a type that cannot be encoded, which is a bug.
func Marshal[T any](v T) []byte { return must(encoding.Marshal(v)) }

// Unmarshal decodes a T.
func Unmarshal[T any](data []byte) (T, error) {
	var v T
	if err := decoding.Unmarshal(data, &v); err != nil {
		return v, fmt.Errorf("malformed message: %w", err)
	}
	return v, nil
}

// Write sends v as one frame, in one call of w.Write. If no reader would accept the frame, Write writes nothing
// and returns ErrTooLarge, so the connection can still be used.
func Write[T any](w io.Writer, v T) error {
	body := Marshal(v)
	if len(body) > MaxFrame {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(body), MaxFrame)
	}
	if len(body) > maxMapPairs { // a shorter body cannot hold a list or a map that is too long
		if err := decoding.Wellformed(body); err != nil {
			return fmt.Errorf("%w: %w", ErrTooLarge, err)
		}
	}
	frame := make([]byte, 0, binary.MaxVarintLen32+len(body))
	_, err := w.Write(append(binary.AppendUvarint(frame, uint64(len(body))), body...))
	return err
}

// Read receives one frame of at most limit bytes. It returns io.EOF only between frames.
func Read[T any](r *bufio.Reader, limit int) (T, error) {
	var zero T
	size, err := binary.ReadUvarint(r)
	if err != nil {
		return zero, err
	}
	if size > uint64(limit) {
		return zero, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, limit)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return zero, err
	}
	return Unmarshal[T](body)
}
