package serve

import (
	"context"
	"fmt"
	"io"

	"forage/internal/mount"
	"forage/internal/wire"
	"forage/job"
)

// Archive is a mount as it was at submit, for a home that cannot serve it. It holds the reply to a Tree, and then those to
// the Reads of its Bundles.
type Archive struct {
	root job.Mount
	tree []mount.Entry
}

// NewArchive lists a mount, and refuses one with more than some bytes.
func NewArchive(ctx context.Context, m job.Mount, limit int64) (*Archive, error) {
	s := New(nil)
	defer s.Close()
	v, err := s.view(&m)
	if err != nil {
		return nil, err
	}
	tree, err := v.walk(ctx, limit, mount.MaxEnvironmentEntries)
	return &Archive{m, tree}, err
}

// Write writes the same bytes each time. It fails if a file has changed since the archive was listed.
func (a *Archive) Write(ctx context.Context, to io.Writer) error {
	s := New(nil)
	defer s.Close()
	if err := wire.Write(to, mount.Pack(wire.Marshal(a.tree), nil)); err != nil {
		return err
	}
	for spans := range mount.Bundles(a.tree) {
		reply, err := s.Ask(ctx, mount.Request{Op: mount.Read, Root: &a.root, Spans: spans})
		if mount.KindOf(err) == mount.Changed {
			return fmt.Errorf("%s changed while it was being copied; try again once nothing writes to it", a.root.Path)
		} else if err != nil {
			return err
		}
		if err := wire.Write(to, reply); err != nil {
			return err
		}
	}
	return nil
}
