// Package mount has what a home and a lender say to each other about a task's mounts.
//
// A lender asks, and the home answers. Every party on the way is a [Source], which passes a [Request] on or answers it:
//
//	worker -> its peer -> the home's peer -> a process of the job's owner
//
// Between two processes, a [Remote] sends requests and [Serve] answers them, many at a time on one connection
// (remote.go). A [Shelf] keeps the content that has passed, so that it crosses once (shelf.go). Package serve, below this
// one, is the end that opens files. What a task has changed goes home as a list of [Change] (changes.go).
//
// Each reply's data is compressed and hashed by the process that read it, and is verified by the one that uses it. Content
// is always asked for by path and version, so no reader can get parts of two versions.
package mount

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/klauspost/compress/zstd"

	"forage/internal/wire"
	"forage/job"
)

const (
	// BlockBytes is the unit in which a large file is read and cached.
	BlockBytes = 1 << 20
	// MaxReadBytes bounds one Read.
	MaxReadBytes = 3 * BlockBytes
	// MaxSpans bounds the spans of one Read.
	MaxSpans = 1024
	// maxPlainBytes bounds a reply's data once it is decompressed. The largest are the trees of environments.
	maxPlainBytes = 48 << 20
)

// Source answers requests. It is safe for concurrent use. An error that is no *Fault says that the way to the home is
// broken just now.
type Source interface {
	Ask(context.Context, Request) (Reply, error)
}

// SourceFunc makes a Source of a function.
type SourceFunc func(context.Context, Request) (Reply, error)

// Ask implements Source.
func (f SourceFunc) Ask(ctx context.Context, r Request) (Reply, error) { return f(ctx, r) }

// Op is what a request asks for.
type Op uint8

// Each of these says what the data of its reply holds.
const (
	Stat   Op = iota + 1 // the Entry at Path
	List                 // some Listings, of which the first is that of Path
	Page                 // the Listing of a large folder, from Cursor on
	Tree                 // the Entry of the mount and of all below it, each named by its path, and folders first
	Read                 // the bytes of the Spans, one after the other
	Recall               // the Habits of the job's earlier tasks
)

// Request asks about one of an attempt's mounts. Its paths are relative to the mount, which itself is ".".
type Request struct {
	Number  uint64        `cbor:"1,keyasint"`
	Op      Op            `cbor:"2,keyasint"`
	Attempt job.AttemptID `cbor:"3,keyasint,omitzero"`
	// Mount is a place in the job's AllMounts. The home looks it up, and gives it to the owner's process as Root.
	Mount int        `cbor:"4,keyasint,omitempty"`
	Root  *job.Mount `cbor:"5,keyasint,omitempty"`
	Path  string     `cbor:"6,keyasint,omitempty"`
	// Deep adds to a List the folders below Path, as far as they are small.
	Deep   bool   `cbor:"7,keyasint,omitempty"`
	Cursor int64  `cbor:"8,keyasint,omitempty"`
	Spans  []Span `cbor:"9,keyasint,omitempty"`
	// Have is the Sum of data that the asker has. If the answer is the same, its data is left out.
	Have []byte `cbor:"10,keyasint,omitempty"`
	// Ahead says that no task waits for the answer yet. A Shelf only stores the data of such a Read.
	Ahead bool `cbor:"11,keyasint,omitempty"`
	// Damaged says that the last answer failed verification, so no stored copy may be used.
	Damaged bool `cbor:"12,keyasint,omitempty"`
	// Withheld are the absolute paths of the job's mounts that are for other sites. The home sets them along with Root.
	Withheld []string `cbor:"13,keyasint,omitempty"`
}

// Span is some bytes of one version of a file.
type Span struct {
	Path    string `cbor:"1,keyasint"`
	Version uint64 `cbor:"2,keyasint"`
	Offset  int64  `cbor:"3,keyasint,omitempty"`
	Length  int64  `cbor:"4,keyasint"`
}

// Reply answers the request with the same Number.
type Reply struct {
	Number uint64 `cbor:"1,keyasint"`
	Fault  *Fault `cbor:"2,keyasint,omitempty"`
	// Data is compressed, and Sum is its SHA-256. A Sum with no Data says that the asker has it.
	Data []byte `cbor:"3,keyasint,omitempty"`
	Sum  []byte `cbor:"4,keyasint,omitempty"`
}

// Entry describes a file, a folder or a link.
type Entry struct {
	Name string `cbor:"1,keyasint,omitempty"`
	// Mode has the rights of the job's owner in the place of those of the file's owner.
	Mode fs.FileMode `cbor:"2,keyasint,omitempty"`
	Size int64       `cbor:"3,keyasint,omitempty"`
	// Modified is in Unix nanoseconds.
	Modified int64 `cbor:"4,keyasint,omitempty"`
	// Version changes whenever a file or a link does.
	Version uint64 `cbor:"5,keyasint,omitempty"`
	Target  string `cbor:"6,keyasint,omitempty"`
}

// Block returns the span of one of a file's blocks.
func (e *Entry) Block(path string, index int64) Span {
	offset := index * BlockBytes
	return Span{Path: path, Version: e.Version, Offset: offset, Length: min(e.Size-offset, BlockBytes)}
}

// Listing is what a folder holds, in the order of the names.
type Listing struct {
	Path    string  `cbor:"1,keyasint"`
	Entries []Entry `cbor:"2,keyasint,omitempty"`
	// Large says that there is more than this. A List then has no entries, and a Page has the Cursor of the next.
	Large  bool  `cbor:"3,keyasint,omitempty"`
	Cursor int64 `cbor:"4,keyasint,omitempty"`
}

// Habit is a folder that an earlier task listed, or a block that it read.
type Habit struct {
	Mount    int    `cbor:"1,keyasint,omitempty"`
	Path     string `cbor:"2,keyasint"`
	IsFolder bool   `cbor:"3,keyasint,omitempty"`
	Block    int64  `cbor:"4,keyasint,omitempty"`
}

// FaultKind says what follows from a Fault.
type FaultKind uint8

// The kinds of fault.
const (
	Missing FaultKind = iota + 1 // there is nothing at the path that the task may see
	Denied                       // the job's owner may not read it
	Changed                      // the file no longer has that version
	Ended                        // the attempt is over, as far as its home knows
	Away                         // the home cannot be asked just now
	Broken                       // anything else, which fails the attempt through no fault of its job
)

// Fault is why a request has no answer.
type Fault struct {
	Kind FaultKind `cbor:"1,keyasint"`
	Text string    `cbor:"2,keyasint,omitempty"`
}

func (f *Fault) Error() string { return f.Text }

// Faultf returns a Fault.
func Faultf(kind FaultKind, format string, args ...any) error {
	return &Fault{kind, fmt.Sprintf("%.1000s", fmt.Sprintf(format, args...))}
}

// KindOf returns the kind of an error, or 0 for nil.
func KindOf(err error) FaultKind {
	if fault, is := errors.AsType[*Fault](err); is {
		return fault.Kind
	} else if err != nil {
		return Away
	}
	return 0
}

// Each coder keeps buffers for each call that it can serve at once, so that number is small.
const codersAtOnce = 4

var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(codersAtOnce),
			zstd.WithWindowSize(BlockBytes), zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true)) // the options are valid
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(codersAtOnce), zstd.WithDecoderMaxMemory(maxPlainBytes))
		return d
	})
)

// Pack returns the reply that carries some bytes to an asker who has the data with a sum.
func Pack(plain, have []byte) Reply {
	data := encoder().EncodeAll(plain, nil)
	sum := sha256.Sum256(data)
	if bytes.Equal(sum[:], have) {
		data = nil
	}
	return Reply{Data: data, Sum: sum[:]}
}

var errDamaged = &Fault{Broken, "what came from the job's home is damaged"}

// Plain verifies a reply's data, and decompresses it.
func (r *Reply) Plain() ([]byte, error) {
	if sum := sha256.Sum256(r.Data); !bytes.Equal(sum[:], r.Sum) {
		return nil, errDamaged
	}
	plain, err := decoder().DecodeAll(r.Data, nil)
	if err != nil {
		return nil, errDamaged
	}
	return plain, nil
}

// Decode verifies and decodes a reply's data.
func Decode[T any](r *Reply) (value T, err error) {
	plain, err := r.Plain()
	if err != nil {
		return value, err
	}
	if value, err = wire.Unmarshal[T](plain); err != nil {
		return value, errDamaged
	}
	return value, nil
}

// Get asks a source, and decodes the answer.
func Get[T any](ctx context.Context, from Source, request Request) (value T, err error) {
	reply, err := from.Ask(ctx, request)
	if err != nil {
		return value, err
	}
	return Decode[T](&reply)
}

// ReadSpans returns the verified bytes of some spans. It asks a second time, past all caches, if they are damaged.
func ReadSpans(ctx context.Context, from Source, mount int, spans ...Span) ([]byte, error) {
	var length int64
	for _, span := range spans {
		length += span.Length
	}
	for _, damaged := range [...]bool{false, true} {
		reply, err := from.Ask(ctx, Request{Op: Read, Mount: mount, Spans: spans, Damaged: damaged})
		if err != nil {
			return nil, err
		}
		if plain, err := reply.Plain(); err == nil && int64(len(plain)) == length {
			return plain, nil
		}
	}
	return nil, errDamaged
}
