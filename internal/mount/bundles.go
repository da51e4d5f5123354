package mount

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
)

// These are the most that is copied whole. A larger mount is read on demand.
const (
	MaxCopiedBytes        = 1 << 30
	MaxCopiedEntries      = 20_000
	MaxEnvironmentBytes   = 16 << 30
	MaxEnvironmentEntries = 150_000
)

// EndsGroup reports whether a group of files should end after one of them, for groups of about some size. The answer
// depends on that file alone, so a change to a folder leaves all groups but one as they were.
func EndsGroup(path string, size, groupBytes int64) bool {
	const filesInGroup = 256 // on average, if they are all empty
	sum := sha256.Sum256([]byte(path))
	return int64(binary.BigEndian.Uint64(sum[:])%uint64(groupBytes)) < size+groupBytes/filesInGroup
}

// Bundles divides the content of a Tree into Reads. Each is either one block of a large file, or some small files.
func Bundles(tree []Entry) iter.Seq[[]Span] {
	return func(yield func([]Span) bool) {
		var small []Span
		var bytes, nameBytes int64
		for i := range tree {
			switch e := &tree[i]; {
			case !e.HasContent():
			case e.Size > BlockBytes:
				for index := int64(0); index*BlockBytes < e.Size; index++ {
					if !yield([]Span{e.Block(e.Name, index)}) {
						return
					}
				}
			default:
				small, bytes, nameBytes = append(small, e.Block(e.Name, 0)), bytes+e.Size, nameBytes+int64(len(e.Name))
				full := bytes > MaxReadBytes-BlockBytes || len(small) == MaxSpans || nameBytes > maxRequestBytes/2
				if !full && !EndsGroup(e.Name, e.Size, BlockBytes) {
					continue
				} else if !yield(small) {
					return
				}
				small, bytes, nameBytes = nil, 0, 0
			}
		}
		if len(small) > 0 {
			yield(small)
		}
	}
}

// HasContent reports whether an entry is a file with bytes that the job's owner may read.
func (e *Entry) HasContent() bool { return e.Mode.IsRegular() && e.Size > 0 && e.Mode&0o400 != 0 }
