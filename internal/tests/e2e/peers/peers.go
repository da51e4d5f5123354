// Package peers starts a federation of real peers for a test. It is separate from e2e because it imports the whole
// peer, and the tests of the peer's own parts import e2e.
package peers

import (
	"context"
	"testing"

	"forage/internal/tests/e2e"
	"forage/testnet"
)

// Up starts real peers on loopback, for as long as a test lasts.
func Up(tb testing.TB, plans ...testnet.Plan) *testnet.Net {
	dir := e2e.Dir(tb)
	net, err := testnet.Up(tb.Context(), e2e.Binary(tb), dir, plans)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := testnet.Down(context.Background(), dir); err != nil {
			tb.Error(err)
		}
	})
	return net
}
