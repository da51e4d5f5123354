// Package squashfs writes a SquashFS 4.0 file system, which Apptainer runs as an image.
//
// The caller builds a tree of [Node] in memory, hands the [Writer] each file's content in any order, and then the tree.
// Nothing is unpacked on the disk, so no rights are needed. The same calls give the same bytes.
//
// The result uses only what every reader has: zlib, and neither fragments nor extended attributes. All of it belongs to
// root. This file writes the content and the superblock, and tables.go the inodes and folders.
package squashfs

import (
	"bytes"
	"encoding/binary"
	"io"
	"io/fs"
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/klauspost/compress/zlib"
)

// MaxNameBytes is the length of the longest name in a folder.
const MaxNameBytes = 255

const (
	blockLog   = 17
	blockBytes = 1 << blockLog
	// storedAsIs marks the length of a block that compression would not shorten.
	storedAsIs = 1 << 24
	// batchBlocks is how many blocks are held in memory, to be compressed in parallel.
	batchBlocks     = 128
	mostCompressors = 8
	superblockBytes = 96
	// sectorBytes is what the size must be a multiple of, for the kernel's loop device.
	sectorBytes = 4096
)

// Node is a file, a folder or a symbolic link. A file that is in the tree twice is a hard link.
type Node struct {
	Mode     fs.FileMode
	Modified time.Time
	Target   string
	Children map[string]*Node

	// A file's blocks follow each other from start on. lengths has what each takes there.
	size, start int64
	lengths     []uint32
}

// Writer writes one file system.
type Writer struct {
	to io.WriterAt
	// end is the offset of the next byte, and err the first failure to write.
	end         int64
	err         error
	batch       []block
	compressors []*zlib.Writer
}

// block is a piece of a file that has yet to be written.
type block struct {
	of   *Node
	data []byte
}

// NewWriter returns a writer to an empty file.
func NewWriter(to io.WriterAt) *Writer {
	w := &Writer{to: to, end: superblockBytes}
	for range min(runtime.GOMAXPROCS(0), mostCompressors) {
		w.compressors = append(w.compressors, zlib.NewWriter(nil))
	}
	return w
}

// Store gives a file its content, which must have so many bytes. A file that is given none is empty.
func (w *Writer) Store(file *Node, content io.Reader, size int64) error {
	file.size = size
	for ; size > 0 && w.err == nil; size -= blockBytes {
		data := make([]byte, min(size, blockBytes))
		if _, err := io.ReadFull(content, data); err != nil {
			return err
		}
		w.batch = append(w.batch, block{file, data})
		if len(w.batch) == batchBlocks {
			w.writeBatch()
		}
	}
	return w.err
}

func (w *Writer) writeBatch() {
	packed := make([][]byte, len(w.batch))
	var compressing sync.WaitGroup
	for first, compressor := range w.compressors {
		compressing.Go(func() {
			for i := first; i < len(w.batch); i += len(w.compressors) {
				packed[i] = shorten(compressor, w.batch[i].data)
			}
		})
	}
	compressing.Wait()
	for i, b := range w.batch {
		length := uint32(len(packed[i]))
		if len(packed[i]) == len(b.data) {
			length |= storedAsIs
		}
		if b.of.lengths == nil {
			b.of.start = w.end
		}
		b.of.lengths = append(b.of.lengths, length)
		w.add(packed[i])
	}
	w.batch = nil
}

// shorten returns data compressed, or as it is if that is no longer.
func shorten(compressor *zlib.Writer, data []byte) []byte {
	var packed bytes.Buffer
	compressor.Reset(&packed)
	_, _ = compressor.Write(data) // a buffer takes everything
	_ = compressor.Close()
	if packed.Len() >= len(data) {
		return data
	}
	return packed.Bytes()
}

// add writes bytes at the end, and returns where they begin.
func (w *Writer) add(data []byte) (offset uint64) {
	if w.err == nil {
		_, w.err = w.to.WriteAt(data, w.end)
	}
	w.end += int64(len(data))
	return uint64(w.end) - uint64(len(data))
}

// superblock opens the file, and says where its tables are.
type superblock struct {
	Magic, Inodes, Modified, BlockBytes, Fragments  uint32
	Compression, BlockLog, Flags, IDs, Major, Minor uint16
	Root, BytesUsed                                 uint64
	IDIndex, AttributeTable, InodeTable             uint64
	FolderTable, FragmentTable, ExportTable         uint64
}

// Finish writes the tree. The writer is then spent.
func (w *Writer) Finish(root *Node) error {
	const magic, withZlib, noFragments, noAttributes, noTable = 0x73717368, 1, 0x10, 0x200, math.MaxUint64
	w.writeBatch()
	t := newTables(root, w.compressors[0])
	s := superblock{
		Magic: magic, Major: 4, BlockBytes: blockBytes, BlockLog: blockLog, Compression: withZlib, Flags: noFragments | noAttributes,
		Inodes: uint32(len(t.known)), Root: t.known[root].at.reference(), IDs: 1, AttributeTable: noTable, ExportTable: noTable,
	}
	s.InodeTable = w.add(t.inodes.finish())
	s.FolderTable = w.add(t.folders.finish())
	s.FragmentTable = uint64(w.end)
	ids := metadata{compressor: w.compressors[0]}
	ids.add(encode(uint32(0))) // root is the only user and the only group
	s.IDIndex = w.add(encode(w.add(ids.finish())))
	s.BytesUsed = uint64(w.end)
	w.add(make([]byte, -w.end&(sectorBytes-1)))
	w.end = 0
	w.add(encode(s))
	return w.err
}

// encode returns the bytes of a value of fixed size.
func encode[T any](value T) []byte {
	data, err := binary.Append(nil, binary.LittleEndian, value)
	if err != nil {
		panic(err)
	}
	return data
}
