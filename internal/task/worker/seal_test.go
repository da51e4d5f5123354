package worker

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestASealProvesNothingOfATaskThatBeganWithinATick(t *testing.T) {
	dir := t.TempDir()
	var s seal
	if s.isIntact(time.Now()) {
		t.Error("a seal that was never set is intact")
	}
	s.renew([]string{dir})
	if s.changed == nil {
		t.Skip("this file system counts only whole seconds")
	}
	later := s.since.Add(fileClockTick)
	if s.isIntact(s.since) || !s.isIntact(later) {
		t.Errorf("intact at once: %v, and a tick later: %v", s.isIntact(s.since), s.isIntact(later))
	}
	eventually(t, "a change breaks the seal", func() bool {
		check(t, os.WriteFile(filepath.Join(dir, time.Now().String()), nil, 0o600))
		return !s.isIntact(later)
	})
}
