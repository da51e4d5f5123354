package proc

import (
	"crypto/rand"
	"os"

	"golang.org/x/sys/unix"
)

// Programs make sockets in their TMPDIR, and a socket's path may have only 107 bytes. The scratch folder's own path may
// be longer than that, so tasks are given theirs by way of a link.

func newShortcutName() string { return "/tmp/forage." + rand.Text()[:8] }

// hasShortcut reports whether the link is in place. Anyone can make a file in /tmp, so it must be this account's.
func (f Footprint) hasShortcut() bool {
	var stat unix.Stat_t
	target, err := os.Readlink(f.Shortcut)
	return err == nil && target == f.Scratch && unix.Lstat(f.Shortcut, &stat) == nil && int(stat.Uid) == os.Geteuid()
}

func (f Footprint) removeShortcut() {
	if f.hasShortcut() {
		_ = os.Remove(f.Shortcut) // at worst it dangles
	}
}

// ShortScratch returns the shortest path that leads to the scratch folder. It makes the link anew if /tmp has been tidied.
func (f *Family) ShortScratch() string {
	if !f.footprint.hasShortcut() && os.Symlink(f.footprint.Scratch, f.footprint.Shortcut) != nil && !f.footprint.hasShortcut() {
		return f.footprint.Scratch
	}
	return f.footprint.Shortcut
}
