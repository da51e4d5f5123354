package owner

import (
	"context"
	"errors"
	"log/slog"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/time/rate"
)

// Watch finds out how long a workstation has been unused. It starts by assuming that the owner is there. It
// is not safe for concurrent use.
type Watch struct {
	seenAt time.Time
	// askedAt is when the desktop was last asked, and desktop whether it was then in use. Asking starts a process,
	// so it is done seldom.
	askedAt    time.Time
	desktop    bool
	complaints rate.Sometimes
}

// Idle returns the time since the owner was last seen. If the admin has given a command, only that is asked.
func (w *Watch) Idle(ctx context.Context, command []string) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if len(command) == 0 && time.Since(w.askedAt) > 5*time.Second {
		w.askedAt, w.desktop = time.Now(), desktopInUse(ctx)
	}
	if w.seenAt.IsZero() || (len(command) > 0 && w.commandSeesOwner(ctx, command)) || (len(command) == 0 && w.desktop) {
		w.seenAt = time.Now()
	}
	idle := time.Since(w.seenAt)
	if len(command) == 0 {
		idle = min(idle, terminalsIdle("/dev/pts/[0-9]*"), terminalsIdle("/dev/tty[0-9]*"))
	}
	return idle
}

// commandSeesOwner takes only exit status 1 to mean that the owner is away, so a broken command never gives the
// machine away.
func (w *Watch) commandSeesOwner(ctx context.Context, command []string) bool {
	err := exec.CommandContext(ctx, command[0], command[1:]...).Run()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed && exit.ExitCode() == 1 {
		return false
	} else if err != nil {
		w.complaints.Interval = time.Hour
		w.complaints.Do(func() {
			slog.Warn("owner_command fails, so the owner counts as present; it must exit with 0 or 1", "error", err)
		})
	}
	return true
}

// desktopInUse asks systemd-logind, to which desktops report. A machine without it has no desktop to ask.
func desktopInUse(ctx context.Context) bool {
	output, err := exec.CommandContext(ctx, "loginctl", "show-seat", "seat0", "--property=IdleHint", "--value").Output()
	return err == nil && strings.TrimSpace(string(output)) == "no"
}

// terminalsIdle returns the time since any terminal that matches a pattern was last typed at. It goes by access
// times, which the kernel updates when keys are read.
func terminalsIdle(pattern string) time.Duration {
	idle := time.Duration(1<<63 - 1)
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) == nil {
			idle = min(idle, max(time.Since(time.Unix(stat.Atim.Unix())), 0))
		}
	}
	return idle
}
