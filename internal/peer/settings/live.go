// Package settings keeps a running peer in line with its config.toml and with the state of its machine.
//
// [Live] holds the config for every part of the peer to read. A [Manager] changes it: on a reload it checks the new
// file, translates it for the scheduler, and switches the whole peer over at one moment, or not at all. Once a second
// the Manager also senses the disk, the time of the week and the machine's owner, which decide whether the site lends.
package settings

import (
	"errors"
	"sync/atomic"

	"forage/internal/files"
	"forage/internal/site/config"
	"forage/internal/site/sitedir"
)

// Live is a running peer's directory and config. It is safe for concurrent use.
type Live struct {
	Dir sitedir.Dir
	// Started is the config that the peer started with. Settings that need a restart are read from it.
	Started *config.Config
	current atomic.Pointer[config.Config]
}

// NewLive returns the settings of a peer that starts with a config.
func NewLive(dir sitedir.Dir, started *config.Config) *Live {
	live := &Live{Dir: dir, Started: started}
	live.current.Store(started)
	return live
}

// Current returns the config as it was last read. The caller must not change it.
func (l *Live) Current() *config.Config { return l.current.Load() }

// CheckRoom returns files.ErrFull while the site should take no new work. That begins well before the disk is full,
// so that the work in hand can finish.
func (l *Live) CheckRoom() error {
	if err := files.CheckRoom(l.Dir.Private(), files.Reserve); errors.Is(err, files.ErrFull) {
		return err
	}
	return nil
}
