package guests

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"forage/internal/tests/e2e"
)

// worldScript runs as root in new network, mount and IPC namespaces, in a folder of its own. It gives the world a /dev
// with two GPUs that are really /dev/null, a name server, and one link, which leads to the mock servers outside.
const worldScript = `set -e
mount -t tmpfs -o mode=755 dev dev
for device in null zero full random urandom tty; do cp -a /dev/$device dev/; done
for gpu in nvidia0 nvidia1 nvidiactl; do cp -a /dev/null dev/$gpu; done
mknod -m 666 dev/fuse c 10 229
mkdir -m 1777 dev/shm dev/pts; mount -t devpts -o newinstance,ptmxmode=666 pts dev/pts
ln -s pts/ptmx dev/ptmx; ln -s /proc/self/fd dev/fd; ln -s fd/0 dev/stdin; ln -s fd/1 dev/stdout; ln -s fd/2 dev/stderr
mount --no-mtab --move dev /dev
printf 'nameserver 127.0.0.53\nsearch cluster.example\n' >resolv.conf; mount --bind resolv.conf /etc/resolv.conf
printf '127.0.0.1 localhost %s\n10.9.9.7 listed.example.org\n' $(uname -n) >hosts; mount --bind hosts /etc/hosts

mkfifo ready; ip link set lo up
unshare --net sh -ec 'ip link set lo up; ip link add out type veth peer name in netns $1
	for address in 203.0.113.7/24 203.0.113.8/24 10.9.9.7/24 10.9.9.8/24 10.9.9.9/24 169.254.9.9/24; do
		ip addr add $address dev out
	done
	for address in 2001:db8::7/64 fd00:9::9/64; do ip addr add $address dev out nodad; done
	ip link set out up; exec "$0" mock "" 203.0.113.7 10.9.9.9' "$TEST" $$ <&3 >ready &
read word <ready
for address in 203.0.113.1/24 10.9.9.1/24 169.254.9.1/24; do ip addr add $address dev in; done
for address in 2001:db8::1/64 fd00:9::1/64; do ip addr add $address dev in nodad; done
ip link set in up
eval "$MORE"
exec "$TEST" mock names.log 127.0.0.1
`

// world is a machine of a test's own.
type world struct {
	// enter goes before a command, to run that in the world.
	enter []string
	dir   string
}

// newWorld makes a world, and runs some more lines of shell in it. The world ends with the test.
func newWorld(t *testing.T, more string) world {
	e2e.NeedRoot(t, "a network of the test's own")
	for _, program := range []string{"ip", "unshare", "nsenter", "setpriv", "/usr/bin/python3"} {
		e2e.Need(t, program)
	}
	dir := e2e.Dir(t)
	check(t, os.Mkdir(filepath.Join(dir, "dev"), 0o755))
	var complaints strings.Builder
	cmd := exec.Command("unshare", "--net", "--mount", "--ipc", "sh", "-c", "exec 3<&0; "+worldScript)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(e2e.PlainEnv(), "TEST="+testProgram(t), "MORE="+more), &complaints
	stdin, err := cmd.StdinPipe()
	check(t, err)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	end := func() { _, _ = stdin.Close(), cmd.Wait() }
	t.Cleanup(end)
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		end()
		e2e.Lacking(t, "cannot make a world: "+complaints.String())
	}
	return world{[]string{"nsenter", fmt.Sprint("--target=", cmd.Process.Pid), "--net", "--mount", "--ipc", `--wdns="$PWD"`}, dir}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testProgram(t *testing.T) string {
	program, err := os.Executable()
	check(t, err)
	return program
}
