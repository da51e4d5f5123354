// Package sitedir knows where a site keeps its files, and locks the directory for one peer at a time, on one host.
// It is a leaf, so any part can ask for a path.
package sitedir

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
)

// systemDir is where a site that serves all of a machine's users lives.
const systemDir = "/var/lib/forage"

// Dir is the directory of one site. Other users may reach its socket, and nothing under Private.
type Dir string

// FindDir returns the directory that a command works on. That is the one given, else $FORAGE_DIR, else the user's
// own site, else the system's site. If neither site exists yet, it is the user's directory. The package's service
// account always gets the system's.
func FindDir(given string) (Dir, error) {
	if given == "" {
		given = os.Getenv("FORAGE_DIR")
	}
	if given == "" {
		given = systemDir
		if own := userDir(); own != "" && !IsServiceAccount() && (Dir(own).HoldsSite() || !Dir(systemDir).HoldsSite()) {
			given = own
		}
	}
	path, err := filepath.Abs(given)
	return Dir(path), err
}

// FindNewDir is FindDir for making a site. An ordinary user who names no directory gets their own, even if the
// machine has a system site.
func FindNewDir(given string) (Dir, error) {
	dir, err := FindDir(given)
	named := given != "" || os.Getenv("FORAGE_DIR") != ""
	ordinaryUser := os.Getuid() != 0 && !IsServiceAccount()
	if !named && dir == systemDir && ordinaryUser && userDir() != "" {
		return FindDir(userDir())
	}
	return dir, err
}

// TestnetDir is where a testnet keeps its sites, unless told otherwise.
func TestnetDir() string {
	if own := userDir(); own != "" {
		return own + "-testnet"
	}
	return filepath.Join(os.TempDir(), fmt.Sprintf("forage-testnet-%d", os.Getuid()))
}

// CommandsDir is where the caller's look-alikes of Slurm's commands are kept. It is "" if they have no home.
func CommandsDir() string {
	if own := userDir(); own != "" {
		return own + "-commands"
	}
	return ""
}

// WorkerStateDir is where the caller's workers keep what outlasts them. Without a home it is in the working directory.
func WorkerStateDir() string { return cmp.Or(userDir(), "forage") + "-worker" }

// IsServiceAccount reports whether the caller is the account that the package makes, whose home is systemDir.
func IsServiceAccount() bool { return os.Getenv("HOME") == systemDir }

// userDir returns where the caller's own site belongs, or "" if they have no home.
func userDir() string {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "forage")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".local", "state", "forage")
	}
	return ""
}

// HoldsSite reports whether init or join has finished here. The config is what they write last.
func (d Dir) HoldsSite() bool {
	_, err := os.Stat(d.Config())
	return err == nil
}

// IsService reports whether the site is the one that the package's systemd unit runs.
func (d Dir) IsService() bool {
	_, err := os.Stat("/usr/lib/systemd/system/forage.service")
	return d == systemDir && err == nil
}

func (d Dir) join(names ...string) string {
	return filepath.Join(append([]string{string(d)}, names...)...)
}

// Config is the path of the config file.
func (d Dir) Config() string { return d.join("config.toml") }

// Socket is the path of the local API's socket.
func (d Dir) Socket() string { return d.join("forage.sock") }

// Private is the folder that only the peer's account can enter.
func (d Dir) Private() string { return d.join("state") }

// Lock is the file that a running peer holds.
func (d Dir) Lock() string { return d.join("state", "lock") }

// Store is the path of the database.
func (d Dir) Store() string { return d.join("state", "store.db") }

// Audit is the log of other sites' tasks.
func (d Dir) Audit() string { return d.join("state", "audit.log") }

// Sessions is the file of the browsers that are signed in to the dashboard.
func (d Dir) Sessions() string { return d.join("state", "sessions.json") }

// SecretsKey is the file of the key that seals the secrets of jobs. No backup holds it.
func (d Dir) SecretsKey() string { return d.join("state", "secrets.key") }

// IdleHistory tells when the machine is usually free.
func (d Dir) IdleHistory() string { return d.join("state", "idle.history") }

// WorkersKey is the key by which workers know the peer.
func (d Dir) WorkersKey() string { return d.join("state", "workers.key") }

// Files is the folder of inputs and results.
func (d Dir) Files() string { return d.join("state", "files") }

// Workers is the folder of the workers' socket and state.
func (d Dir) Workers() string { return d.join("state", "workers") }

// Batch is the folder of the batch driver. It lies outside Private, because the accounts that submit workers must
// reach it.
func (d Dir) Batch() string { return d.join("batch") }

// NoSiteError says that a directory holds no site, and what to do.
func NoSiteError(d Dir) error {
	return fmt.Errorf("there is no site in %s; make one with `forage init` or `forage join`, "+
		"or name yours with --dir or FORAGE_DIR", d)
}
