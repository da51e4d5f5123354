package transfer

import "sync/atomic"

// Totals count the files that have crossed between this site and others since the peer started.
type Totals struct {
	SentBytes, ReceivedBytes int64
	// Transfers are those that ended well, in either direction, and Failures all others.
	Transfers, Failures int64
}

type totals struct{ sent, received, transfers, failures atomic.Int64 }

func (t *totals) count(err error) {
	if err == nil {
		t.transfers.Add(1)
	} else {
		t.failures.Add(1)
	}
}

// Totals returns the counts so far.
func (t *Transfer) Totals() Totals {
	return Totals{t.totals.sent.Load(), t.totals.received.Load(), t.totals.transfers.Load(), t.totals.failures.Load()}
}
