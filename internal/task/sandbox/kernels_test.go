package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/gate"
	"forage/internal/task/proc"
	"forage/internal/task/workerwire"
	"forage/internal/tests/e2e"
)

// kernel is a sandbox on a machine without namespaces. Package guests tests those with the real program.
type kernel struct {
	*Sandbox
	node workerwire.Node
}

// imitate has this kernel stand in for an older one, by using only what its Landlock had.
func imitate(t *testing.T, landlock int) *kernel {
	k := &kernel{Sandbox: must(New(nil)), node: workerwire.Node{NoJails: "none here"}}
	t.Cleanup(k.Close)
	Examine(&k.node)
	if !k.node.Connects || k.node.Landlock == 0 && landlock > 0 {
		e2e.Lacking(t, "this kernel lacks Landlock, or seccomp's listeners")
	}
	k.node.Landlock = min(landlock, k.node.Landlock)
	return k
}

func onEachKernel(t *testing.T, test func(t *testing.T, k *kernel)) {
	for _, landlock := range []int{1, signalsABI - 1, socketsABI - 1, socketsABI} {
		t.Run(fmt.Sprint("Landlock", landlock), func(t *testing.T) { test(t, imitate(t, landlock)) })
	}
}

func (k *kernel) confinement(t *testing.T, policy workerwire.Policy, dir string) Confinement {
	c := Confinement{
		Walls: must(Choose(&k.node, &policy, Situation{Separate: true})), Folders: []string{dir}, Tmp: dir, Readable: policy.Readable,
	}
	if c.Network == GuardedNetwork {
		c.Gate = must(gate.New(policy.Reach.Entries))
		t.Cleanup(c.Gate.Close)
	}
	return c
}

func asGuest(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.SysProcAttr = &unix.SysProcAttr{Credential: guest().Credential(), Setsid: true}
	return cmd
}

// confined returns what a script prints on its standard output.
func confined(t *testing.T, s *kernel, policy workerwire.Policy, script string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd, started := asGuest("sh", "-c", script), make(chan struct{})
	cmd.Dir, cmd.Stdout, cmd.Stderr = openFolder(t), &stdout, &stderr
	c := s.confinement(t, policy, cmd.Dir)
	c.Processes = func() (session []proc.Process) {
		<-started
		for _, entry := range must(os.ReadDir("/proc")) {
			var pid int
			_, _ = fmt.Sscan(entry.Name(), &pid)
			if p, _ := proc.Read(pid); p.Session == cmd.Process.Pid {
				session = append(session, p)
			}
		}
		return session
	}
	if err := s.Confine(guest(), c, cmd.Start); err != nil {
		t.Fatal(err)
	}
	close(started)
	_ = cmd.Wait()
	t.Log(&stderr)
	return strings.Join(strings.Fields(stdout.String()), " ")
}

func TestATaskReachesOnlyItsOwnProcesses(t *testing.T) {
	e2e.Need(t, "renice")
	onEachKernel(t, func(t *testing.T, s *kernel) {
		neighbour := asGuest("sleep", "600")
		if err := neighbour.Start(); err != nil {
			t.Fatal(err)
		}
		defer func() { _, _ = neighbour.Process.Kill(), neighbour.Wait() }()
		got := confined(t, s, workerwire.Policy{}, fmt.Sprintf(`try() {
				renice -n 19 -p $1 >&2 && echo nice; ionice -c 3 -p $1 && echo io; chrt -b -p 0 $1 && echo policy
				prlimit --core=0 --pid $1 && echo limit; kill -0 -$2 && echo group; kill $1 && echo signal
			}
			try %d %[1]d; echo own:; sleep 600 >&- 2>&- & try $! $$
			prlimit --locks=5: true && echo mark`, neighbour.Process.Pid))
		if got != "own: nice io policy limit group signal" {
			t.Error(got)
		}
	})
}

func TestATaskChangesOnlyItsOwnFiles(t *testing.T) {
	e2e.Need(t, "perl")
	e2e.Need(t, "tar")
	onEachKernel(t, func(t *testing.T, s *kernel) {
		theirs, then := openFolder(t, "d")+"/d/f", time.Unix(1e9, 0)
		err := errors.Join(os.WriteFile(theirs, []byte("text"), 0), os.Chtimes(theirs, then, then),
			os.Chown(theirs, guest().UID, guest().GID))
		if err != nil {
			t.Fatal(err)
		}
		got := confined(t, s, workerwire.Policy{Readable: []string{theirs}}, `try() {
				chmod 700 $1 && echo mode; touch -c -d @5 $1 && echo times; chgrp $(id -g) $1 && echo group
				perl -e 'open F, shift; chmod 0700, *F or exit 1' $1 && echo descriptor
			}
			ln -s `+theirs+` link; try link; try `+theirs+`; perl -e 'truncate "link", 0'; echo own:; : >f; try f
			mkdir d; cp -p f d/; ln -s f d/l; tar cf t d; rm -r d; tar xpf t && stat -c '%a %Y' d/f`)
		if got != "own: mode times group descriptor 700 5" {
			t.Error(got)
		}
		if info := must(os.Stat(theirs)); info.Mode() != 0o666 || info.Size() != 4 || !info.ModTime().Equal(then) {
			t.Errorf("the file has mode %v, size %d and time %v", info.Mode(), info.Size(), info.ModTime())
		}
	})
}

func TestATaskMovesAndLinksFilesBetweenItsOwnFolders(t *testing.T) {
	e2e.Need(t, "perl")
	onEachKernel(t, func(t *testing.T, s *kernel) {
		outside := openFolder(t, "d") + "/d"
		got := confined(t, s, workerwire.Policy{Readable: []string{outside}}, `mkdir -p a/d b; : >a/f; ln -s `+outside+` out
			perl -le 'rename "a/f", "b/f" and print "moved"; link "b/f", "a/g" and print "linked";
				rename "a/d/", "b/d/" and print "folder"; rename "a/g", "a/h" and print "renamed";
				rename "b/f", "out/new" and print "gave"; rename "out/f", "b/t" and print "took"; link "out/f", "b/l" and print "shares"'
			ls a b`)
		if got != "moved linked folder renamed a: h b: d f" {
			t.Error(got)
		}
	})
}

// trySockets prints what works, given the folder that has another program's sockets, and that program's TCP and UDP ports.
const trySockets = `perl -MSocket -le '($dir, $tcp, $udp) = @ARGV;
	sub reach { my ($family, $to, $s) = @_; socket($s, $family, SOCK_STREAM, 0) and connect($s, $to) }
	sub own { my ($family, $at, $l) = @_;
		socket($l, $family, SOCK_STREAM, 0) and bind($l, $at) and listen($l, 1) and reach($family, getsockname $l) }
	symlink "$dir/stream", "link";
	reach(AF_UNIX, pack_sockaddr_un $_) and print "connected" for "$dir/stream", "link", "\0$dir";
	socketpair(A, B, AF_UNIX, SOCK_DGRAM, 0) and send(A, "x", 0, pack_sockaddr_un "$dir/datagram") and print "sent";
	socket(D, AF_UNIX, SOCK_DGRAM, 0) and connect(D, pack_sockaddr_un "\0$dir") and print "datagram";
	socketpair(A, B, AF_UNIX, SOCK_STREAM, 0) and print "pair";
	own(AF_UNIX, pack_sockaddr_un "socket") and own(AF_UNIX, pack_sockaddr_un "\0$dir-own") and print "unix";
	own(AF_INET, pack_sockaddr_in 0, INADDR_LOOPBACK) and print "port";
	$server = pack_sockaddr_in $tcp, INADDR_LOOPBACK;
	reach(AF_INET, $server) and print "tcp";
	socket(F, AF_INET, SOCK_STREAM, 0) and !send(F, "x", 0x20000000, $server) and $!{EOPNOTSUPP} and print "nofastopen";
	$server = pack_sockaddr_in $udp, INADDR_LOOPBACK;
	socket(U, AF_INET, SOCK_DGRAM, 0) and connect(U, $server) and connect(U, "\0" x 16) and
		send(U, "x", 0, $server) and print "udp"' `

func TestSockets(t *testing.T) {
	e2e.Need(t, "perl")
	test := func(t *testing.T, s *kernel) {
		dir := openFolder(t)
		defer unix.Umask(unix.Umask(0))
		defer must(net.Listen("unix", dir+"/stream")).Close()
		defer must(net.Listen("unix", "@"+dir)).Close()
		defer must(net.ListenPacket("unixgram", dir+"/datagram")).Close()
		defer must(net.ListenPacket("unixgram", "@"+dir)).Close()
		tcp, udp := must(net.Listen("tcp", "127.0.0.1:0")), must(net.ListenPacket("udp", "127.0.0.1:0"))
		defer tcp.Close()
		defer udp.Close()
		script := fmt.Sprint(trySockets, dir, " ", tcp.Addr().(*net.TCPAddr).Port, " ", udp.LocalAddr().(*net.UDPAddr).Port)
		limited := func(entries ...string) workerwire.Policy {
			return workerwire.Policy{NoNetwork: true, Reach: &workerwire.Reach{Entries: entries}}
		}
		for want, policy := range map[string]workerwire.Policy{
			"pair unix port tcp udp": {}, "pair unix": {NoNetwork: true},
			"pair unix port nofastopen": limited("public"), "pair unix port tcp nofastopen": limited(tcp.Addr().String()),
		} {
			got := confined(t, s, policy, script)
			if !policy.NoNetwork { // the machine itself may have fast open turned off
				got = strings.Replace(got, " nofastopen", "", 1)
			}
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	}
	onEachKernel(t, test)
	t.Run("NoLandlock", func(t *testing.T) { test(t, imitate(t, 0)) })
}

func TestTheFilterHoldsWithoutLandlockOrAGuard(t *testing.T) {
	e2e.Need(t, "perl")
	k := imitate(t, 0)
	k.node.Guard = false
	got := confined(t, k, workerwire.Policy{NoNetwork: true},
		`perl -le 'socket(S, $_, 1, 0) and print "socket" for 1, 2; defined shmget(0, 1, 0600) and print "segment"; print "ran"'`)
	if got != "ran" {
		t.Error(got)
	}
}
