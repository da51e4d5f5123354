package sitedir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"forage/internal/net/unixsock"
)

// A cluster's login nodes share the home folders, but not the memory through which SQLite's processes agree, and often not
// their locks. So a running peer leaves the name of its host in the directory, and no other host opens the store.

// hostFile lies beside the socket, so that every user can be told where the peer is.
func (d Dir) hostFile() string { return d.join("host") }

// sharedFileSystems has the names of those that several machines may have mounted, by the number that statfs gives.
var sharedFileSystems = map[uint32]string{
	0x6969: "NFS", 0x0bd00bd0: "Lustre", 0x47504653: "GPFS", 0x19830326: "BeeGFS", 0x00c36400: "CephFS", 0xaad7aaea: "PanFS",
	0xff534d42: "SMB", 0xfe534d42: "SMB", 0x5346414f: "AFS", 0x6b414653: "AFS", 0x01161970: "GFS2", 0x7461636f: "OCFS2",
	0x18031977: "WekaFS", 0x01021997: "9P", 0x65735546: "FUSE",
}

// SharedFileSystem names the directory's file system if other machines may have it too, and otherwise returns "".
func (d Dir) SharedFileSystem() string {
	var stat syscall.Statfs_t
	if syscall.Statfs(string(d), &stat) != nil {
		return ""
	}
	return sharedFileSystems[uint32(stat.Type)]
}

// ElsewhereError says that a site's peer runs on another host.
type ElsewhereError struct {
	dir  Dir
	Host string
}

func (e *ElsewhereError) Error() string {
	return fmt.Sprintf("the peer of the site in %s runs on %s, and only that host may open its store; "+
		"log in there, or add `--via %[2]s` to a command about jobs. "+
		"If that host has crashed and its peer is gone for certain, remove %s", e.dir, e.Host, e.dir.hostFile())
}

// thisHost returns the host's name, and a second line that stays the same if the host is renamed while it runs.
func thisHost() (name, instance string) {
	name, _ = os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/uts")
	return name, strings.TrimSpace(string(boot)) + " " + namespace
}

// CheckHost returns an *ElsewhereError if the site's peer runs on another host. On a local disk its socket tells whether it still
// does, so a container that gets a new name after a crash keeps its site.
func CheckHost(dir Dir) error {
	text, err := os.ReadFile(dir.hostFile())
	host, instance, _ := strings.Cut(strings.TrimSpace(string(text)), "\n")
	if here, thisInstance := thisHost(); err != nil || host == here || instance == thisInstance {
		return nil //nolint:nilerr // without a record, no peer runs
	}
	if dir.SharedFileSystem() == "" {
		conn, err := unixsock.Dial(context.Background(), dir.Socket())
		if err != nil {
			return nil //nolint:nilerr // the peer has gone
		}
		_ = conn.Close()
	}
	return &ElsewhereError{dir, cmp.Or(host, "a host that is just starting it")}
}

// ClaimHost records this host as the peer's, until release is called. The caller must hold the Lock. Of two hosts that try at
// once, only one can make the file.
func ClaimHost(dir Dir) (release func() error, err error) {
	file, err := os.OpenFile(dir.hostFile(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		if err := CheckHost(dir); err != nil {
			return nil, err
		}
		file, err = os.OpenFile(dir.hostFile(), os.O_WRONLY, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot record the peer's host: %w", err)
	}
	name, instance := thisHost()
	length, err := file.WriteString(name + "\n" + instance + "\n")
	err = errors.Join(err, file.Truncate(int64(length)), file.Chmod(0o644), file.Sync(), file.Close())
	if err != nil && dir.SharedFileSystem() != "" { // a peer on a full local disk must still start
		return nil, fmt.Errorf("cannot record the peer's host: %w", err)
	}
	return func() error { return os.Remove(dir.hostFile()) }, nil
}
