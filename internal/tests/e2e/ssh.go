package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"testing"
)

// StartSSH serves one account on loopback, with a real sshd for each connection as under inetd. It
// returns the ssh command by which the host "login" is that server.
func StartSSH(t *testing.T) string {
	sshd, dir := Need(t, "sshd"), t.TempDir()
	self, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	// This folder stays, since the tests of another package may be using it too.
	if os.Getuid() == 0 {
		_ = os.Mkdir("/run/sshd", 0o755) // If it is still missing, sshd says so.
	}
	for _, key := range []string{"host", "user"} {
		keygen := exec.Command(Need(t, "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(dir, key))
		if said, err := keygen.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, said)
		}
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	for name, text := range map[string]string{
		"sshd_config": fmt.Sprintf("HostKey %s/host\nAuthorizedKeysFile %[1]s/user.pub\nAllowUsers %s\n"+
			"StrictModes no\nUsePAM no\n"+
			"PasswordAuthentication no\nDisableForwarding yes\nSetEnv HOME=%[1]s GORACE=atexit_sleep_ms=0\n", dir, self.Username),
		"ssh_config": fmt.Sprintf("HostName 127.0.0.1\nPort %d\nIdentityFile %s/user\nIdentitiesOnly yes\n"+
			"IdentityAgent none\nBatchMode yes\n"+
			"UserKnownHostsFile %[2]s/known\nStrictHostKeyChecking accept-new\n", listener.Addr().(*net.TCPAddr).Port, dir),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	go func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			socket, _ := conn.File()
			server := exec.Command(sshd, "-i", "-f", filepath.Join(dir, "sshd_config"), "-E", filepath.Join(dir, "log"))
			server.Stdin, server.Stdout = socket, socket
			if server.Start() == nil {
				go func() { _ = server.Wait() }()
			}
			_, _ = socket.Close(), conn.Close()
		}
	}()
	return Need(t, "ssh") + " -F " + filepath.Join(dir, "ssh_config")
}
