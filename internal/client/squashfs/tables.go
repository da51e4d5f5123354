package squashfs

import (
	"io/fs"
	"maps"
	"math"
	"slices"

	"github.com/klauspost/compress/zlib"
)

// The types of inode. A folder's entries use the first three, and the long forms allow any size and hard links.
const (
	folderType, fileType, linkType = 1, 2, 3
	longFolderType, longFileType   = 8, 9
	// absent takes the place of a fragment's number, or of that of extended attributes.
	absent = math.MaxUint32
)

type inodeHeader struct {
	Type, Mode, User, Group uint16
	Modified, Number        uint32
}

type folderInode struct {
	Links, ListingBytes, ListingBlock, Parent uint32
	Indexes, ListingOffset                    uint16
	Attributes                                uint32
}

// fileInode is followed by the lengths of the file's blocks.
type fileInode struct {
	Start, Size, SparseBytes                    uint64
	Links, Fragment, FragmentOffset, Attributes uint32
}

// linkInode is followed by the target.
type linkInode struct{ Links, TargetBytes uint32 }

// runHeader opens a run of a folder's entries whose inodes lie in one block, and have numbers close to one.
type runHeader struct{ MoreEntries, InodeBlock, Number uint32 }

// entryHeader is followed by the name.
type entryHeader struct {
	InodeOffset         uint16
	NumberAhead         int16
	Type, MoreNameBytes uint16
}

// tables are the inodes and the listings of folders.
type tables struct {
	inodes, folders metadata
	known           map[*Node]*inode
}

// inode is what is known of a node's place in the tables.
type inode struct {
	number, links uint32
	at            position
	// kind is 0 until the inode has been written.
	kind uint16
}

func newTables(root *Node, compressor *zlib.Writer) *tables {
	t := &tables{inodes: metadata{compressor: compressor}, folders: metadata{compressor: compressor}, known: map[*Node]*inode{}}
	t.number(root)
	t.write(root, uint32(len(t.known))+1)
	return t
}

func sortedNames(folder *Node) []string { return slices.Sorted(maps.Keys(folder.Children)) }

// number numbers the inodes, and counts their names.
func (t *tables) number(n *Node) {
	for _, name := range sortedNames(n) {
		t.number(n.Children[name])
	}
	if t.known[n] == nil {
		t.known[n] = &inode{number: uint32(len(t.known)) + 1}
	}
	t.known[n].links++
}

// write adds a node's inode after all that is below it, because a listing says where its inodes are.
func (t *tables) write(n *Node, parent uint32) {
	self := t.known[n]
	if self.kind != 0 {
		return
	}
	header := inodeHeader{
		Mode: uint16(n.Mode.Perm()), Modified: uint32(min(max(n.Modified.Unix(), 0), math.MaxUint32)), Number: self.number,
	}
	var body []byte
	switch n.Mode.Type() {
	case fs.ModeDir:
		self.kind, header.Type, body = folderType, longFolderType, encode(t.writeListing(n, parent))
	case fs.ModeSymlink:
		self.kind, header.Type = linkType, linkType
		body = append(encode(linkInode{self.links, uint32(len(n.Target))}), n.Target...)
	default:
		self.kind, header.Type = fileType, longFileType
		file := fileInode{Start: uint64(n.start), Size: uint64(n.size), Links: self.links, Fragment: absent, Attributes: absent}
		body = append(encode(file), encode(n.lengths)...)
	}
	self.at = t.inodes.add(append(encode(header), body...))
}

func (t *tables) writeListing(folder *Node, parent uint32) folderInode {
	// Readers count a link and some bytes for the entries . and .., which are not stored.
	const ownLinks, ownBytes = 2, 3
	names, links := sortedNames(folder), uint32(ownLinks)
	for _, name := range names {
		t.write(folder.Children[name], t.known[folder].number)
		if folder.Children[name].Mode.IsDir() {
			links++
		}
	}
	var listing []byte
	for len(names) > 0 {
		run, count := t.run(folder, names)
		listing, names = append(listing, run...), names[count:]
	}
	at := t.folders.add(listing)
	return folderInode{
		Links: links, Parent: parent, Attributes: absent,
		ListingBytes: uint32(len(listing)) + ownBytes, ListingBlock: at.block, ListingOffset: at.offset,
	}
}

// run encodes as many of the first entries as can share a header.
func (t *tables) run(folder *Node, names []string) (run []byte, count int) {
	const mostEntries = 256
	first := t.known[folder.Children[names[0]]]
	for _, name := range names[:min(len(names), mostEntries)] {
		child := t.known[folder.Children[name]]
		ahead := int64(child.number) - int64(first.number)
		if child.at.block != first.at.block || ahead < math.MinInt16 || ahead > math.MaxInt16 {
			break
		}
		run = append(append(run, encode(entryHeader{child.at.offset, int16(ahead), child.kind, uint16(len(name) - 1)})...), name...)
		count++
	}
	return append(encode(runHeader{uint32(count - 1), first.at.block, first.number}), run...), count
}

// metadata is a table, which is compressed in blocks that each begin with their length.
type metadata struct {
	compressor   *zlib.Writer
	packed, open []byte
}

// position is a place in a table: where its block begins, and the offset in that block's plain bytes.
type position struct {
	block  uint32
	offset uint16
}

func (p position) reference() uint64 { return uint64(p.block)<<16 | uint64(p.offset) }

const metadataBlockBytes = 8192

func (m *metadata) add(data []byte) position {
	at := position{uint32(len(m.packed)), uint16(len(m.open))}
	m.open = append(m.open, data...)
	for len(m.open) >= metadataBlockBytes {
		m.pack(metadataBlockBytes)
	}
	return at
}

func (m *metadata) pack(count int) {
	const asIs = 1 << 15
	short := shorten(m.compressor, m.open[:count])
	length := uint16(len(short))
	if len(short) == count {
		length |= asIs
	}
	m.packed, m.open = append(append(m.packed, encode(length)...), short...), m.open[count:]
}

func (m *metadata) finish() []byte {
	if len(m.open) > 0 {
		m.pack(len(m.open))
	}
	return m.packed
}
