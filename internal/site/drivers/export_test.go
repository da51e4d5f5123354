package drivers

import (
	"context"
	"testing"

	"forage/lrms"
)

// AddForTest adds an entry to the registry until the test ends, as the author of a new driver would.
func AddForTest(t *testing.T, name string, detect func(context.Context, lrms.Settings) (lrms.Settings, error),
	open func(lrms.Settings, string) (lrms.Batch, error),
) {
	before := registry
	registry = append(registry, Driver{Name: name, detect: detect, open: open})
	t.Cleanup(func() { registry = before })
}
