package pool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"forage/internal/task/proc"
	"forage/lrms/local"
)

// InTask reports whether a process is, or descends from, a worker of this site on this machine.
// If in doubt, it does. It reads a few small files.
func (p *Pool) InTask(pid int) bool {
	// Only standing workers leave a footprint in the pool's folder.
	for _, w := range append(p.all(piloted), p.all(joined)...) {
		p.mu.Lock()
		footprint := w.footprint
		p.mu.Unlock()
		if footprint != nil && footprint.Covers(pid) {
			return true
		}
	}
	entries, err := os.ReadDir(p.opts.Dir)
	if err != nil {
		return true
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		footprint, found, err := proc.LoadFootprint(filepath.Join(p.opts.Dir, entry.Name()))
		if err != nil || found && footprint.Covers(pid) {
			return true
		}
	}
	return false
}

// StopAll ends for good the workers that a site has on this machine, with their tasks, and removes
// their directories. The site's peer must have stopped, and dir is that of its pool.
func StopAll(ctx context.Context, dir string) error {
	driver := local.New(dir)
	workers, err := driver.List(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, w := range workers {
		err = errors.Join(err, driver.Cancel(ctx, w.Tag))
	}
	return err
}

// ScratchParent makes and returns the folder below which a worker on this machine puts task
// directories: scratch if that is set, else one in the pool's dir. Root runs tasks under other
// accounts, so it takes /var/tmp in place of a folder that those cannot reach.
func ScratchParent(dir, scratch string) (string, error) {
	const fallback = "/var/tmp"
	root, mode := os.Geteuid() == 0, fs.FileMode(0o755)
	if scratch == "" {
		if root {
			return fallback, nil
		}
		scratch, mode = filepath.Join(dir, "tasks.d"), 0o700 // the dot keeps it apart from workers' tags
	}
	scratch, err := filepath.Abs(scratch)
	if err == nil {
		err = os.MkdirAll(scratch, mode)
	}
	if err == nil {
		scratch, err = filepath.EvalSymlinks(scratch)
	}
	if err != nil {
		return "", fmt.Errorf("make the scratch folder: %w; choose one that this user can write to", err)
	}
	for path := scratch; root && path != "/"; path = filepath.Dir(path) {
		if info, statErr := os.Stat(path); statErr == nil && info.Mode()&0o001 == 0 {
			return fallback, nil
		}
	}
	return scratch, nil
}
