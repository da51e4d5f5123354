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

	"forage/internal/task/proc"
	"forage/internal/task/workerwire"
	"forage/internal/tests/e2e"
)

// onEachKernel has this kernel stand in for older ones, by using only what their Landlock had.
func onEachKernel(t *testing.T, test func(t *testing.T, s *Sandbox)) {
	if !kernelSeccomp().asks() {
		e2e.Lacking(t, "this kernel lacks Landlock, or seccomp's listeners")
	}
	for _, abi := range []int{1, signalsABI - 1, socketsABI - 1, socketsABI} {
		if abi <= ABI() {
			t.Run(fmt.Sprint("Landlock", abi), func(t *testing.T) {
				s := forKernel(nil, abi, kernelSeccomp())
				defer s.Close()
				test(t, s)
			})
		}
	}
}

func asGuest(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.SysProcAttr = &unix.SysProcAttr{Credential: guest().Credential(), Setsid: true}
	return cmd
}

// confined returns what a script prints on its standard output.
func confined(t *testing.T, s *Sandbox, policy workerwire.Policy, script string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd, started := asGuest("sh", "-c", script), make(chan struct{})
	cmd.Dir, cmd.Stdout, cmd.Stderr = openFolder(t), &stdout, &stderr
	c := Confinement{Policy: policy, Work: cmd.Dir, Tmp: cmd.Dir, Apart: true, Processes: func() (session []proc.Process) {
		<-started
		for _, entry := range must(os.ReadDir("/proc")) {
			var pid int
			_, _ = fmt.Sscan(entry.Name(), &pid)
			if p, _ := proc.Read(pid); p.Session == cmd.Process.Pid {
				session = append(session, p)
			}
		}
		return session
	}}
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
	onEachKernel(t, func(t *testing.T, s *Sandbox) {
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
	onEachKernel(t, func(t *testing.T, s *Sandbox) {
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

func TestSockets(t *testing.T) {
	e2e.Need(t, "perl")
	onEachKernel(t, func(t *testing.T, s *Sandbox) {
		dir := openFolder(t)
		defer unix.Umask(unix.Umask(0))
		defer must(net.Listen("unix", dir+"/stream")).Close()
		defer must(net.Listen("unix", "@"+dir)).Close()
		defer must(net.ListenPacket("unixgram", dir+"/datagram")).Close()
		script := `perl -MSocket -le '$dir = shift;
			socket(S, AF_UNIX, SOCK_STREAM, 0) and connect(S, pack_sockaddr_un $_) and print "connected" for "$dir/stream", "\0$dir";
			socketpair(A, B, AF_UNIX, SOCK_DGRAM, 0) and send(A, "x", 0, pack_sockaddr_un "$dir/datagram") and print "sent";
			socketpair(A, B, AF_UNIX, SOCK_STREAM, 0) and print "pair";
			socket(S, AF_INET, SOCK_STREAM, 0) and print "tcp"; socket(S, AF_INET, SOCK_DGRAM, 0) and print "udp"' ` + dir
		for noNetwork, want := range map[bool]string{false: "pair tcp udp", true: "pair"} {
			if got := confined(t, s, workerwire.Policy{NoNetwork: noNetwork}, script); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}

func TestWhatCannotBeConfinedIsRefused(t *testing.T) {
	own, other := &Account{UID: 1000}, &Account{UID: 1001}
	defer func(uid int) { ownUID = uid }(ownUID)
	ownUID = own.UID
	for i, c := range []struct {
		account *Account
		Confinement
		refusal string
	}{
		{&Account{UID: 0}, Confinement{Apart: true}, "never runs as root"},
		{own, Confinement{}, "lend_without_landlock"},
		{own, Confinement{Policy: workerwire.Policy{WithoutLandlock: true}}, "<nil>"},
		{own, Confinement{Apart: true}, "<nil>"},
		{other, Confinement{}, "<nil>"},
		{other, Confinement{Policy: workerwire.Policy{NoNetwork: true}}, "forbids network use"},
		{other, Confinement{InBatchJob: true}, "batch system"},
	} {
		if err := forKernel(nil, 0, seccomp{}).Check(c.account, c.Confinement); !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("case %d: %v", i, err)
		}
	}
}

func TestTheFilterHoldsWithoutLandlock(t *testing.T) {
	e2e.Need(t, "perl")
	if !kernelSeccomp().filters {
		e2e.Lacking(t, "this machine has no seccomp")
	}
	got := confined(t, forKernel(nil, 0, seccomp{filters: true}), workerwire.Policy{NoNetwork: true},
		`perl -le 'socket(S, $_, 1, 0) and print "socket" for 1, 2; defined shmget(0, 1, 0600) and print "segment"; print "ran"'`)
	if got != "ran" {
		t.Error(got)
	}
}
