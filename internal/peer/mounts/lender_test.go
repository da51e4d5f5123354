package mounts

import (
	"testing"

	"forage/internal/mount"
)

func TestSmallRequestsShareNoStreamWithLargeOnes(t *testing.T) {
	ways := map[way]bool{}
	for _, request := range []mount.Request{
		{Op: mount.List},
		{Op: mount.Tree},
		{Op: mount.Read, Spans: []mount.Span{{Length: 2000}}},
		{Op: mount.Read, Spans: []mount.Span{{Length: smallReadBytes}, {Length: 2000}}},
	} {
		ways[wayOf("home", &request)] = true
	}
	if len(ways) != 4 {
		t.Errorf("four kinds of request go these ways: %v", ways)
	}
}
