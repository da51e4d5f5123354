package batch

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Spool is a worker's folder, open to the peer and the worker's account alone.
type Spool string

// The files of a spool.
const (
	InputFile  = "input"
	ErrorsFile = "errors"
	exitFile   = "exit"
)

// Path returns the path of a file in the spool.
func (s Spool) Path(name string) string { return filepath.Join(string(s), name) }

// Write adds a file. Only the peer and the worker's account can enter the folder, so the file's mode may be
// generous.
func (s Spool) Write(name string, data []byte, mode os.FileMode) error {
	file, err := os.OpenFile(s.Path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.Chmod(mode)
}

// Read returns the Tail of a file, and whether it could be read. The worker's account can put
// anything in its place, so the peer follows no link and reads only a plain file.
func (s Spool) Read(name string) (string, bool) {
	file, err := os.OpenFile(s.Path(name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", false
	}
	defer file.Close()
	var stat unix.Stat_t
	if unix.Fstat(int(file.Fd()), &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Nlink != 1 {
		return "", false
	}
	data, err := io.ReadAll(io.NewSectionReader(file, max(0, stat.Size-TailBytes), TailBytes))
	return Tail(string(data)), err == nil
}

// remote reports whether a folder may be on another machine, whose files can be seen late.
var remote = func(dir string) bool {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return true
	}
	switch uint32(stat.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return false
	}
	return true
}

func (d *Driver) spool(tag string) Spool { return Spool(filepath.Join(d.settings.Spool, d.prefix+tag)) }

func (d *Driver) makeSpool(ctx context.Context, s Spool, account string) error {
	if err := os.Mkdir(d.settings.Spool, 0o711); err == nil {
		_ = os.Chmod(d.settings.Spool, 0o711) // the umask may have removed bits; if this fails, admit reports it
	}
	if err := os.Mkdir(string(s), 0o700); err != nil {
		return fmt.Errorf("%w; set spool to a folder that the peer can write to", err)
	}
	if Own(account) {
		return nil
	}
	return d.admit(ctx, s, account)
}

// admit opens a spool to one more account by an access control list, which needs no privilege.
func (d *Driver) admit(ctx context.Context, s Spool, account string) error {
	for dir := d.settings.Spool; dir != "/"; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && info.Mode()&0o011 == 0 {
			return fmt.Errorf("%s cannot pass through %s to a worker's files; set spool to a folder that it can reach", account, dir)
		}
	}
	text, err := d.traits.Runner.Output(ctx, "id", "-u", "--", account)
	if err != nil {
		return err
	}
	uid, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
	if err != nil {
		return Unreadable("id", text)
	}
	// The kernel's form: a version, then entries of a class, permissions and an ID.
	const version, owner, namedUser, group, mask, others, all, noID = 2, 0x01, 0x02, 0x04, 0x10, 0x20, 7, 1<<32 - 1
	acl := binary.LittleEndian.AppendUint32(nil, version)
	entries := [][3]uint64{{owner, all, noID}, {namedUser, all, uid}, {group, 0, noID}, {mask, all, noID}, {others, 0, noID}}
	for _, e := range entries {
		acl = binary.LittleEndian.AppendUint64(acl, e[0]|e[1]<<16|e[2]<<32)
	}
	if err := unix.Setxattr(string(s), "system.posix_acl_access", acl, 0); err != nil {
		return fmt.Errorf("open %s to %s: %w; set spool to a folder on a file system with POSIX access control lists", s, account, err)
	}
	return nil
}
