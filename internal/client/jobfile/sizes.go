package jobfile

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"forage/internal/mount/serve"
	"forage/job"
)

const (
	// sizeLifetime is short enough for a size to stay a fair estimate, which is all that a lender takes it for.
	sizeLifetime = time.Minute
	// slowMeasure is the least time of a measure that is worth a file.
	slowMeasure = 5 * time.Millisecond
)

// measure remembers its answers, since the steps of a workflow have the same mounts.
func (b *Builder) measure(ctx context.Context, m *job.Mount) (size int64, inode uint64, err error) {
	inode = inodeOf(m.Path)
	key := fmt.Sprint(m.Kind, inode, m.Path)
	if _, known := b.sizes[key]; !known && b.ReusesSizes {
		b.sizes[key], err = recentSize(ctx, key, m)
	} else if !known {
		b.sizes[key], err = serve.Measure(ctx, m)
	}
	return b.sizes[key], inode, err
}

// recentSize shares a slow measure with the commands of the next minute, through the user's cache folder. Whatever fails there
// only costs another measure.
func recentSize(ctx context.Context, key string, m *job.Mount) (int64, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return serve.Measure(ctx, m)
	}
	path := filepath.Join(cache, "forage", "sizes", fmt.Sprintf("%x", sha256.Sum256([]byte(key))))
	text, _ := os.ReadFile(path)
	if size, err := strconv.ParseInt(string(text), 10, 64); err == nil && isRecent(path) {
		return size, nil
	}
	began := time.Now()
	size, err := serve.Measure(ctx, m)
	if err == nil && time.Since(began) >= slowMeasure {
		removeOldSizes(filepath.Dir(path))
		_ = os.MkdirAll(filepath.Dir(path), 0o700)
		_ = os.WriteFile(path, strconv.AppendInt(nil, size, 10), 0o600)
	}
	return size, err
}

func isRecent(path string) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()).Abs() < sizeLifetime
}

func removeOldSizes(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if path := filepath.Join(folder, entry.Name()); !isRecent(path) {
			_ = os.Remove(path)
		}
	}
}

func inodeOf(path string) uint64 {
	if info, err := os.Stat(path); err == nil {
		return info.Sys().(*syscall.Stat_t).Ino
	}
	return 0
}
