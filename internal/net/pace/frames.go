package pace

import (
	"encoding/binary"
	"time"
)

// These come from yamux's specification. A frame starts with a version, a type, two bytes of flags, a stream's ID and a length.
const (
	headerBytes        = 12
	typeData, typePing = 0, 2
	flagSYN, flagACK   = 1, 2
)

// A mark is a ping. Yamux's own method of that name allows one at a time, and lets it overtake queued data, so it cannot serve.
// Yamux numbers its own pings from zero and ignores answers to any others, so a mark's number is markStamps plus a stamp.
const markStamps, stampUnit = 1 << 31, time.Millisecond

// start is the zero of stamps and moments, which follow the monotonic clock.
var start = time.Now()

func stampOf(now time.Time) uint32 { return uint32(now.Sub(start)/stampUnit) % markStamps }

type header [headerBytes]byte

func (h *header) length() uint32 { return binary.BigEndian.Uint32(h[8:]) }

func (h *header) dataBytes() int64 {
	if h[1] != typeData {
		return 0
	}
	return int64(h.length())
}

// mark reports whether the frame is a mark or the answer to one, and if so returns its stamp.
func (h *header) mark() (stamp uint32, isAnswer, found bool) {
	return h.length() - markStamps, h[3]&flagACK != 0, h[1] == typePing && h.length() >= markStamps
}

func markFrame(stamp uint32) []byte {
	return binary.BigEndian.AppendUint32([]byte{0, typePing, 0, flagSYN, 0, 0, 0, 0}, markStamps+stamp)
}

// scanner follows the frames that arrive, however they are cut into reads.
type scanner struct {
	header header
	filled int
	// body is how much of a data frame has yet to come.
	body int64
}

// scan takes the next bytes, and calls a function for each header that they complete.
func (s *scanner) scan(p []byte, found func(*header)) {
	for len(p) > 0 {
		if s.body > 0 {
			n := min(s.body, int64(len(p)))
			p, s.body = p[n:], s.body-n
			continue
		}
		n := copy(s.header[s.filled:], p)
		p, s.filled = p[n:], (s.filled+n)%headerBytes
		if s.filled == 0 {
			s.body = s.header.dataBytes()
			found(&s.header)
		}
	}
}
