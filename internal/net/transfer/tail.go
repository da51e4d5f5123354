package transfer

import (
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
)

const (
	// tailBytes covers a block of 256 KiB with what is read beyond it, and a partial file that is too short for the cache.
	tailBytes = 576 << 10
	// maxTails bounds the tails that wait for another try. Each has at most tailBytes.
	maxTails = 32
	// tailRate is the bytes a second above which a block is sent again so soon that no tail is worth its copying.
	tailRate = 4 << 20
)

// tail is the last bytes of a download. The cache keeps only whole blocks, and over a link that breaks more often than a
// block takes, nothing would ever arrive. A tail is continued only by the site that sent it, which is then to blame for
// whatever is corrupt.
type tail struct {
	site peer.ID
	// end is the offset in the file's stream that follows data.
	end  int64
	data []byte
}

// add appends the next bytes. Without keep it only counts them.
func (t *tail) add(p []byte, keep bool) {
	t.end += int64(len(p))
	if !keep {
		t.data = t.data[:0]
		return
	}
	t.data = append(t.data, p...)
	if len(t.data) > 2*tailBytes {
		t.trim()
	}
}

func (t *tail) trim() { t.data = slices.Clone(t.data[max(len(t.data)-tailBytes, 0):]) }

// from returns what the tail has of a site's stream from an offset on.
func (t tail) from(site peer.ID, offset int64) []byte {
	if site != t.site || offset > t.end || t.end-offset > int64(len(t.data)) {
		return nil
	}
	return t.data[int64(len(t.data))-(t.end-offset):]
}
