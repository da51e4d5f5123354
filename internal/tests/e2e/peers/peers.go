// Package peers starts a federation for a test. It is apart from e2e, which the peer's own parts import in their tests.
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
