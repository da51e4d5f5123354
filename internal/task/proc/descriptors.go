package proc

import "golang.org/x/sys/unix"

// RaiseOpenFiles tells an admin how to give a process of Forage more descriptors.
const RaiseOpenFiles = "raise the hard limit of open files (ulimit -Hn, or LimitNOFILE in a systemd unit), and start it again"

// OpenFileLimit returns how many descriptors this process can have. Go has raised the soft limit to just below the hard one.
func OpenFileLimit() int {
	const usual, plenty = 1024, 1 << 30
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return usual
	}
	return int(min(min(limit.Cur, plenty)+1, limit.Max))
}
