package mount

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"

	"forage/internal/clock"
	"forage/internal/files"
	"forage/job"
)

// Shelf keeps the answers to Reads as pieces in a file cache, which bounds them and evicts the least recently used.
//
// A piece is named by the paths and offsets that it holds, and not by their versions. When a file changes, the shelf can
// therefore tell the home which content it has, and the parts that are still the same do not cross again.
type Shelf struct {
	Cache *files.Cache
	// fetching lets one caller at a time look for a piece, so that it crosses once.
	fetching clock.Turns[string]
}

// A piece is the hash of its spans' versions and lengths, the Sum, and then the Data.
const headBytes = 2 * sha256.Size

// For returns the Source of one attempt. No owner gets what came for another, except for the system of their home.
func (s *Shelf) For(home, owner string, mounts []job.Mount, next Source) Source {
	return SourceFunc(func(ctx context.Context, request Request) (Reply, error) {
		if request.Op != Read || request.Mount < 0 || request.Mount >= len(mounts) {
			return next.Ask(ctx, request)
		}
		m, reader := &mounts[request.Mount], "user "+owner
		if m.Kind == job.SystemMount {
			reader = "anyone"
		}
		name, versions := sha256.New(), sha256.New()
		fmt.Fprintf(name, "%q %q %q", home, reader, m.Path)
		for _, span := range request.Spans {
			fmt.Fprintf(name, " %q %d", span.Path, span.Offset)
			fmt.Fprintln(versions, span.Version, span.Length)
		}
		reply, err := s.read(ctx, hex.EncodeToString(name.Sum(nil)), versions.Sum(nil), request, next)
		if request.Ahead || bytes.Equal(reply.Sum, request.Have) {
			reply.Data = nil
		}
		return reply, err
	})
}

func (s *Shelf) read(ctx context.Context, name string, versions []byte, request Request, next Source) (Reply, error) {
	unlock, err := s.fetching.Take(ctx, name)
	if err != nil {
		return Reply{}, err
	}
	defer unlock()
	head := make([]byte, headBytes)
	request.Have = nil
	piece, err := s.Cache.OpenPiece(name)
	if err == nil {
		defer piece.Close()
		if _, err := io.ReadFull(piece, head); err == nil && !request.Damaged {
			request.Have = head[sha256.Size:]
		}
	}
	stored := func() Reply {
		data := make([]byte, max(piece.Size-headBytes, 0))
		_, _ = io.ReadFull(piece, data) // whoever uses the data verifies it
		return Reply{Data: data, Sum: request.Have}
	}
	if request.Have != nil && bytes.Equal(head[:sha256.Size], versions) {
		if request.Ahead {
			return Reply{}, nil
		}
		return stored(), nil
	}
	reply, err := next.Ask(ctx, request)
	if err != nil {
		return Reply{}, err
	}
	if len(reply.Data) == 0 && request.Have != nil && bytes.Equal(reply.Sum, request.Have) {
		reply = stored()
	}
	if len(reply.Data) > 0 && len(reply.Sum) == sha256.Size {
		// A cache that is full only makes the next reader wait for the home again.
		_ = s.Cache.StorePiece(name, slices.Concat(versions, reply.Sum), reply.Data)
	}
	return reply, nil
}
