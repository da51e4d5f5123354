package doctor

import (
	"cmp"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"forage/identity"
	"forage/internal/files"
	"forage/internal/site/config"
	"forage/internal/site/machine"
	"forage/internal/site/sitedir"
	"forage/internal/task/account"
	"forage/job"
)

func checkConfig(dir sitedir.Dir, err error, warnings []string) finding {
	switch {
	case err != nil:
		return failed(err.Error(), "mend that line, and run `forage reload` if the peer is running")
	case len(warnings) > 0:
		return warned(strings.Join(warnings, "; "), "edit "+dir.Config()+", or have the peer take it up")
	}
	return fine("%s is valid", dir.Config())
}

func keyFile(dir sitedir.Dir) string { return filepath.Join(string(dir), identity.KeyFile) }

// checkDirectory checks that the site's key and store are there, and that other accounts can neither read nor
// replace them.
func checkDirectory(dir sitedir.Dir) finding {
	if _, err := identity.Load(string(dir)); err != nil {
		return failed(err.Error(), "move the directory aside, and run `forage restore` with a backup")
	}
	for _, entry := range []struct {
		path      string
		forbidden fs.FileMode
		harm, fix string
	}{
		{keyFile(dir), 0o077, "can be used by other accounts, and whoever has it is this site", "go="},
		{dir.Private(), 0o077, "is open to other accounts, and holds every user's jobs", "go="},
		{dir.Config(), 0o002, "can be changed by any account", "o-w"},
		{string(dir), 0o002, "can be changed by any account", "o-w"},
		{dir.Store(), 0, "", ""},
	} {
		info, err := os.Stat(entry.path)
		switch {
		case err != nil:
			return failed(err.Error(), "move the directory aside, and run `forage restore` with a backup")
		case info.Mode()&entry.forbidden != 0:
			return failed(entry.path+" "+entry.harm, "run `chmod "+entry.fix+" "+entry.path+"`")
		case entry.path != dir.Config() && unix.Access(entry.path, unix.R_OK) != nil:
			return failed("the peer's account cannot read "+entry.path,
				"run `chown -R "+account.UserName(os.Getuid())+": "+string(dir)+"` as root")
		}
	}
	var disk syscall.Statfs_t
	if syscall.Statfs(string(dir), &disk) == nil && disk.Type == unix.TMPFS_MAGIC {
		return warned(string(dir)+" is in memory, so a reboot loses the site's key and jobs",
			"move it to a disk with `forage backup` and `forage restore`")
	} else if name := dir.SharedFileSystem(); name != "" {
		return warned(string(dir)+" is on "+name+", where the store is slow, and other hosts can reach the site only with --via",
			"move it to a local disk with `forage backup` and `forage restore`")
	}
	return fine("%s has its key and store, which other accounts cannot read; all who can enter it can submit", dir)
}

func checkDisk(dir sitedir.Dir, settings *config.Config) finding {
	const lowSpace = 1 << 30
	const makeRoom = "free some space there, or lower jobs.keep_for"
	trial, err := os.CreateTemp(dir.Private(), "doctor-")
	if err == nil {
		_, err = trial.WriteString("can this be stored?\n")
		err = errors.Join(err, trial.Sync(), trial.Close(), os.Remove(trial.Name()), files.CheckRoom(dir.Private(), files.Reserve))
	}
	if err != nil {
		return failed("the site cannot store new work: "+err.Error(),
			makeRoom+"; the peer's account must be able to write in "+dir.Private())
	}
	free, _ := machine.FreeDisk(dir.Private())
	detail := roundBytes(free) + " free in the site's directory"
	if free < lowSpace {
		return warned("only "+detail, makeRoom)
	}
	if scratch := settings.Machine.Scratch; scratch != "" && settings.Machine.Cores > 0 {
		free, _ = machine.FreeDisk(scratch)
		if free < settings.Confinement.KeepFree.Bytes {
			return warned("only "+roundBytes(free)+" free for tasks in "+scratch, "free some space there, or change machine.scratch")
		}
		detail += ", and " + roundBytes(free) + " for tasks"
	}
	return fine("%s", detail)
}

func roundBytes(bytes int64) string {
	if bytes >= 10<<30 {
		return job.FormatBytes(bytes >> 30 << 30)
	}
	return job.FormatBytes(bytes >> 20 << 20)
}

// checkPorts checks that the ports on which the peer will listen are free.
func checkPorts(settings *config.Config) finding {
	var free []string
	for _, port := range [][2]string{
		{"listen", settings.Listen},
		{"workers.listen", settings.Workers.Listen},
		{"web.listen", settings.Web.Listen},
		{"web.metrics_listen", settings.Web.MetricsListen},
	} {
		if port[1] == "" || config.AnyPort(port[1]) {
			continue
		}
		listener, err := net.Listen("tcp", port[1])
		if err != nil {
			return failed(err.Error(), "stop the program that has the port, or change "+port[0])
		}
		_ = listener.Close()
		free = append(free, port[1])
	}
	return fine("free: %s", cmp.Or(strings.Join(free, ", "), "none is needed"))
}
