package pace

import "encoding/binary"

// These come from yamux's specification. A frame starts with a version, a type, two bytes of flags, a stream's ID and a length.
const (
	headerBytes        = 12
	typeData, typePing = 0, 2
	flagSYN, flagACK   = 1, 2
)

// A mark is a ping. Yamux's own method of that name allows one at a time, and lets it overtake queued data, so it cannot serve.
// Yamux numbers its own pings from zero and ignores answers to any others, so marks use the upper half of the numbers.
const markNumbers = 1 << 31

type header [headerBytes]byte

func (h *header) length() uint32 { return binary.BigEndian.Uint32(h[8:]) }

func markFrame(number uint32) []byte {
	return binary.BigEndian.AppendUint32([]byte{0, typePing, 0, flagSYN, 0, 0, 0, 0}, markNumbers+number)
}

// scanner follows the frames that arrive, however they are cut into reads.
type scanner struct {
	header header
	filled int
	// body is how much of a data frame has yet to come.
	body int64
	// data counts the bytes of all data frames.
	data int64
}

// scan takes the next bytes, and calls a function for each mark that they confirm.
func (s *scanner) scan(p []byte, confirm func(number uint32)) {
	for len(p) > 0 {
		if s.body > 0 {
			n := min(s.body, int64(len(p)))
			p, s.body, s.data = p[n:], s.body-n, s.data+n
			continue
		}
		n := copy(s.header[s.filled:], p)
		p, s.filled = p[n:], (s.filled+n)%headerBytes
		switch h := &s.header; {
		case s.filled > 0:
		case h[1] == typeData:
			s.body = int64(h.length())
		case h[1] == typePing && h[3]&flagACK != 0 && h.length() >= markNumbers:
			confirm(h.length() - markNumbers)
		}
	}
}
