// Package files names files and folders by content, moves them as verified streams, and caches them.
//
// A file or folder is a UnixFS DAG that keeps permission bits and no times, so equal content has an
// equal CID. It travels and is cached as one CARv1 stream, with its blocks in depth-first order and
// duplicates repeated. A reader therefore always knows which block must come next, checks it before
// using it, and sees where the stream ends. Readers never wait for the end of their input, and take
// nothing beyond the stream from an input that is an io.ByteReader.
//
// Scan turns a path into a Tree, which writes the stream (scan.go, tree.go). Unpack turns a stream back into files
// (unpack.go). A Cache stores streams and evicts the least recently used (cache.go, arrival.go, evict.go). It also serves
// each registered Set, a data set that is read from where it lies (set.go). Cache.mu guards the cache's table, and is
// never locked while a callback runs. Every other type belongs to the goroutine that made it.
package files

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"
)

const (
	chunkBytes   = 256 << 10
	linksPerNode = 1024
	maxLeafBytes = 1 << 20
	// maxOpenBytes bounds a block together with those above it, which is all that a reader holds.
	// It allows about 250,000 entries in one folder.
	maxOpenBytes = 16 << 20
	maxDepth     = 128 // of folders
	maxFileDepth = 8   // of the blocks of one file
)

var (
	// ErrCorrupt marks a stream that is not what its CID names, or that no safe file or folder has.
	// A stream that merely ends early gives io.ErrUnexpectedEOF.
	ErrCorrupt = errors.New("the content is corrupt")
	// ErrMissing marks content that is not in a cache.
	ErrMissing = errors.New("the content is not at this site")
	// ErrRefused marks content that a site holds, but not for the one who asks.
	ErrRefused = errors.New("it has not been shared")
	// ErrBadCID marks a text that is not a CID of the kind that this package makes.
	ErrBadCID = errors.New("not a CID")
)

func corrupt(why string) error { return fmt.Errorf("%w: %s", ErrCorrupt, why) }

// CheckCID returns ErrBadCID unless text is a CID in the one spelling that this package uses.
func CheckCID(text string) error {
	_, err := parseCID(text)
	return err
}

func parseCID(text string) (cid.Cid, error) {
	const length = 59
	if len(text) == length {
		if id, err := cid.Decode(text); err == nil && supported(id) && id.String() == text {
			return id, nil
		}
	}
	return cid.Undef, fmt.Errorf("%.80q is %w; one has %d characters and starts with baf", text, ErrBadCID, length)
}

func prefix(codec uint64) cid.Prefix {
	return cid.Prefix{Version: 1, Codec: codec, MhType: multihash.SHA2_256, MhLength: sha256.Size}
}

func supported(id cid.Cid) bool {
	p := id.Prefix()
	return p == prefix(cid.Raw) || p == prefix(cid.DagProtobuf)
}

// matches reports whether a supported CID names data.
func matches(id cid.Cid, data []byte) bool {
	sum, key := sha256.Sum256(data), id.KeyString()
	return key[len(key)-len(sum):] == string(sum[:])
}

// header returns the start of a CARv1 stream: {"roots": [root], "version": 1} in DAG-CBOR.
func header(root cid.Cid) []byte {
	body := "\xa2\x65roots\x81\xd8\x2a\x58\x25\x00" + root.KeyString() + "\x67version\x01"
	return append(binary.AppendUvarint(nil, uint64(len(body))), body...)
}

// blockHeader returns what goes before a block of size bytes.
func blockHeader(id cid.Cid, size int) []byte {
	return append(binary.AppendUvarint(nil, uint64(id.ByteLen()+size)), id.KeyString()...)
}

type byteReader interface {
	io.Reader
	io.ByteReader
}

func buffered(r io.Reader) byteReader {
	if from, ok := r.(byteReader); ok {
		return from
	}
	return bufio.NewReader(r)
}

// Source opens a stream at an offset, before which all is verified. The cause is why the reader
// before it was given up, or nil. It is called until the stream is whole or it returns an error.
type Source func(offset int64, cause error) (io.Reader, error)

// Resuming returns a reader with which Unpack and Cat turn to a source when it fails.
func Resuming(first io.Reader, again Source) io.Reader { return resuming{first, again} }

type resuming struct {
	io.Reader
	again Source
}

// stream reads blocks and checks each against the CID that its parent gave.
type stream struct {
	from     byteReader
	again    Source    // may be nil
	verified io.Writer // gets every byte that has been verified
	offset   int64     // counts them
	leaf     []byte    // reused, so a leaf is valid until the next block is read
}

// openStream reads as far as the top node.
func openStream(r io.Reader, root string, verified io.Writer) (*stream, *node, error) {
	s := &stream{verified: verified}
	if resuming, ok := r.(resuming); ok {
		r, s.again = resuming.Reader, resuming.again
	}
	s.from = buffered(r)
	top, err := s.top(root)
	return s, top, err
}

func (s *stream) top(root string) (*node, error) {
	id, err := parseCID(root)
	if err != nil {
		return nil, err
	}
	want := header(id)
	err = s.persist(func() error {
		got := make([]byte, len(want))
		if _, err := io.ReadFull(s.from, got); err != nil {
			return cutShort(err)
		} else if !bytes.Equal(got, want) {
			return corrupt("the stream is not that of " + root)
		}
		return nil
	})
	if err == nil {
		err = s.emit(want)
	}
	if err != nil {
		return nil, err
	}
	return s.node(id, maxOpenBytes)
}

// persist repeats a read with one reader after another. Each starts where the verified bytes end,
// so a fault is always that of the reader in use.
func (s *stream) persist(read func() error) error {
	for {
		cause := read()
		if cause == nil || s.again == nil {
			return cause
		}
		r, err := s.again(s.offset, cause)
		if errors.Is(err, io.EOF) { // the source's own failure must not look like the end of a file
			return cutShort(err)
		} else if err != nil {
			return err
		}
		s.from = buffered(r)
	}
}

// emit hands on bytes that have been verified.
func (s *stream) emit(data []byte) error {
	s.offset += int64(len(data))
	_, err := s.verified.Write(data)
	return err
}

// block returns the next block, which must be id and have at most limit bytes.
func (s *stream) block(id cid.Cid, limit int) (data []byte, err error) {
	if !supported(id) {
		return nil, corrupt("a block has an unknown kind of CID")
	}
	err = s.persist(func() (err error) {
		data, err = s.read(id, limit)
		return err
	})
	if err == nil {
		err = s.emit(blockHeader(id, len(data)))
	}
	if err != nil {
		return nil, err
	}
	return data, s.emit(data)
}

func (s *stream) read(id cid.Cid, limit int) ([]byte, error) {
	size, err := s.length()
	if err != nil {
		return nil, err
	}
	if size < id.ByteLen() || size > id.ByteLen()+limit {
		return nil, corrupt("a block has an impossible size")
	}
	var section []byte
	if id.Type() == cid.Raw {
		if len(s.leaf) < size {
			s.leaf = make([]byte, size)
		}
		section = s.leaf[:size]
	} else {
		section = make([]byte, size)
	}
	if _, err := io.ReadFull(s.from, section); err != nil {
		return nil, cutShort(err)
	}
	data, inOrder := bytes.CutPrefix(section, id.Bytes())
	if !inOrder || !matches(id, data) {
		return nil, corrupt("a block does not match its CID")
	}
	return data, nil
}

// length reads a varint. Unlike binary.ReadUvarint, it tells a bad one from a failure to read.
func (s *stream) length() (int, error) {
	length := 0
	for shift := 0; shift < 28; shift += 7 {
		b, err := s.from.ReadByte()
		if err != nil {
			return 0, cutShort(err)
		}
		length |= int(b&0x7f) << shift
		if b == 0 {
			break
		} else if b < 0x80 {
			return length, nil
		}
	}
	return 0, corrupt("a block has an impossible size")
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("the transfer broke off: %w", err)
}

// Skipping is a writer that drops its first bytes.
type Skipping struct {
	To    io.Writer
	Bytes int64
}

func (s *Skipping) Write(p []byte) (int, error) {
	drop := min(s.Bytes, int64(len(p)))
	s.Bytes -= drop
	if drop == int64(len(p)) {
		return len(p), nil
	}
	n, err := s.To.Write(p[drop:])
	return n + int(drop), err
}
