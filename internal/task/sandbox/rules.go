package sandbox

import (
	"slices"

	"golang.org/x/sys/unix"

	"forage/job"
)

// rule gives rights to an opened file or folder, and to all below it.
type rule struct {
	fd     int
	rights uint64
}

func closeRules(rules []rule) {
	for _, r := range rules {
		_ = unix.Close(r.fd)
	}
}

// systemRules are those that all tasks have in common.
func (s *Sandbox) systemRules(inJail bool) (rules []rule) {
	for _, path := range PlainDevices {
		rules = append(rules, give(path, useDevice)...)
	}
	if inJail {
		// All that the jail holds is there to be read. Its /proc and its terminals are the task's own.
		return slices.Concat(rules, give("/", readAndRun), give("/proc", writeFile), give("/dev/pts", useDevice))
	}
	var given []string
	for _, path := range append([]string{"/proc", "/sys"}, SystemPaths...) {
		for _, part := range s.RealParts(path) {
			if !slices.ContainsFunc(given, func(folder string) bool { return job.Within(part, folder) }) {
				given, rules = append(given, part), append(rules, give(part, readAndRun)...)
			}
		}
	}
	for _, path := range s.tools {
		rules = append(rules, give(resolve(path), readAndRun)...)
	}
	return rules
}

// ownRules are those for one task's folders and devices, and for the admin's paths. The caller closes them even on an error.
func (s *Sandbox) ownRules(c *Confinement) (rules []rule, err error) {
	for _, folder := range c.Folders {
		fd, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return rules, err
		}
		rules = append(rules, rule{fd, ownFolder})
	}
	add := func(paths []string, rights uint64) {
		for _, path := range paths {
			for _, part := range s.RealParts(path) {
				rules = append(rules, give(part, rights)...)
			}
		}
	}
	add(c.Readable, readAndRun)
	add(c.Writable, ownFolder)
	add(c.Devices, useDevice)
	if len(c.Devices) > 0 { // the runtimes of AMD and Intel list this folder to find their devices
		rules = append(rules, give("/dev/dri", unix.LANDLOCK_ACCESS_FS_READ_DIR)...)
	}
	return rules, nil
}

// give returns the rule for a real path, or none if the path cannot be opened.
func give(path string, rights uint64) []rule {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		_ = unix.Close(fd)
		return nil
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	return []rule{{fd, rights}}
}
