package usercache

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func open(t *testing.T) *Cache {
	cache, err := Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return cache
}

// use asks for an entry of 1000 bytes, and reports whether it had to be written.
func use(t *testing.T, cache *Cache, key string) (path string, written bool) {
	path, err := cache.Make(t.Context(), key, func(file *os.File) error {
		written = true
		return file.Truncate(1000)
	})
	if err != nil {
		t.Error(err)
	}
	return path, written
}

// age moves the last use of every entry back.
func age(t *testing.T, cache *Cache, by time.Duration) {
	all, _ := filepath.Glob(cache.dir + "/*")
	for _, path := range all {
		if info, err := os.Stat(path); err != nil || os.Chtimes(path, time.Time{}, info.ModTime().Add(-by)) != nil {
			t.Fatalf("cannot age %s", path)
		}
	}
}

func TestCommandsThatRunAtOnceWriteAnEntryOnce(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	var commands sync.WaitGroup
	var writes atomic.Int32
	for range 8 {
		cache := open(t)
		commands.Go(func() {
			defer cache.Close(true)
			if _, written := use(t, cache, "key"); written {
				writes.Add(1)
			}
		})
	}
	commands.Wait()
	if writes.Load() != 1 {
		t.Errorf("it was written %d times", writes.Load())
	}
}

func TestAFailedWriteLeavesNoEntry(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	cache, broken := open(t), errors.New("broken")
	defer cache.Close(true)
	_, err := cache.Make(t.Context(), "key", func(file *os.File) error { return errors.Join(file.Truncate(10), broken) })
	if _, written := use(t, cache, "key"); !errors.Is(err, broken) || !written {
		t.Errorf("got %v, and then written is %v", err, written)
	}
}

func TestTrimmingSparesWhatIsNewOrInUse(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv(LimitVariable, "1500B")
	running, killed, failed := open(t), open(t), open(t)
	inUse, _ := use(t, running, "old")
	abandoned, _ := use(t, killed, "old")
	killed.own.Unlock()
	age(t, running, time.Hour)
	use(t, failed, "new")
	failed.Close(false)
	if kept, _ := filepath.Glob(running.dir + "/*" + wholeEnding); len(kept) != 2 {
		t.Errorf("after a failure, the cache has %q", kept)
	}
	open(t).Close(true)
	_, inUseErr := os.Stat(inUse)
	_, abandonedErr := os.Stat(abandoned)
	if inUseErr != nil || abandonedErr == nil {
		t.Errorf("a running command's file: %v; a killed one's: %v", inUseErr, abandonedErr)
	}
	_, wroteNew := use(t, running, "new")
	_, wroteOld := use(t, running, "old")
	if wroteNew || !wroteOld {
		t.Errorf("the newer entry was removed: %v; the older: %v", wroteNew, wroteOld)
	}
	age(t, running, keepFor)
	running.Close(false)
	if left, _ := os.ReadDir(running.dir); len(left) > 0 {
		t.Errorf("after a week, the cache has %v", left)
	}
}
