package jail

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"forage/internal/task/cores"
)

// machineFiles returns the files that tell the task of its own account, processors and memory, and not of the machine's.
func (p *plan) machineFiles() (files []file) {
	rewrite := func(path string, edit func(machine string) string) {
		if text, err := os.ReadFile(path); err == nil {
			files = append(files, file{path, edit(string(text))})
		}
	}
	// The machine may have the account from LDAP or the like, whose daemons the task cannot reach.
	a := &p.Account
	rewrite("/etc/passwd", func(machine string) string {
		return withEntry(machine, a.Name, fmt.Sprintf("x:%d:%d::%s:/bin/sh", a.UID, a.GID, cmp.Or(p.View.Home, TmpPath)))
	})
	if len(a.GroupNames) > 0 {
		rewrite("/etc/group", func(machine string) string {
			for _, id := range a.Groups {
				machine = withEntry(machine, a.GroupNames[id], fmt.Sprintf("x:%d:%s", id, a.Name))
			}
			return machine
		})
	}
	// Programs look their own host up in order to listen, and a name server may be out of reach.
	if host, err := os.Hostname(); err == nil && p.Walls.OwnNetwork {
		rewrite("/etc/hosts", func(machine string) string {
			if slices.Contains(strings.Fields(machine), host) {
				return machine
			}
			return machine + "\n127.0.0.1 " + host + "\n"
		})
	}
	if len(p.Processors) > 0 {
		files = append(files, file{cores.OnlineFile, cores.Online(p.Processors)})
		rewrite(cores.CPUInfoFile, func(machine string) string { return cores.CPUInfo(machine, p.Processors) })
	}
	if p.MemoryBytes > 0 {
		rewrite(cores.MemInfoFile, func(machine string) string { return cores.MemInfo(machine, p.MemoryBytes) })
	}
	return files
}

// withEntry puts an entry first in a table like /etc/passwd, in place of any other with its name.
func withEntry(table, name, rest string) string {
	lines := slices.Collect(strings.Lines(table))
	others := slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, name+":") })
	return name + ":" + rest + "\n" + strings.Join(others, "")
}
