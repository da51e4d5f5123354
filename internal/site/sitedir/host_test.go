package sitedir

import (
	"errors"
	"os"
	"syscall"
	"testing"
)

// leftBy returns a directory with the record of a peer on another host.
func leftBy(t *testing.T, host string) Dir {
	dir := Dir(t.TempDir())
	record := []byte(host + "\nanother boot\n")
	if err := errors.Join(os.Mkdir(dir.Private(), 0o700), os.WriteFile(dir.hostFile(), record, 0o644)); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestOnASharedFileSystemTheRecordOfAHostCountsWithoutAnyLock(t *testing.T) {
	dir := leftBy(t, "login1")
	var stat syscall.Statfs_t
	if err := syscall.Statfs(string(dir), &stat); err != nil {
		t.Fatal(err)
	}
	if dir.SharedFileSystem() == "" {
		sharedFileSystems[uint32(stat.Type)] = "Lustre"
		defer delete(sharedFileSystems, uint32(stat.Type))
	}
	_, lockErr := Lock(dir)
	_, claimErr := ClaimHost(dir)
	for _, err := range []error{CheckHost(dir), lockErr, claimErr} {
		if elsewhere, is := errors.AsType[*ElsewhereError](err); !is || elsewhere.Host != "login1" {
			t.Errorf("got %v", err)
		}
	}
}

func TestOnALocalDiskAPeerThatHasCrashedLeavesItsSiteToAnyName(t *testing.T) {
	dir := leftBy(t, "a-container-with-a-long-name")
	if dir.SharedFileSystem() != "" {
		t.Skip("the temporary folder is on a shared file system")
	}
	release, err := ClaimHost(dir)
	if err != nil {
		t.Fatal(err)
	}
	name, instance := thisHost()
	if text, _ := os.ReadFile(dir.hostFile()); string(text) != name+"\n"+instance+"\n" || release() != nil {
		t.Errorf("the record is %q", text)
	}
}
