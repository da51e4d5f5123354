package worker

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"forage/internal/peer/pool"
	"forage/internal/task/proc"
	"forage/internal/tests/e2e"
	"forage/job"
)

func siteWithJails(t *testing.T) *site {
	t.Parallel()
	s := newSite(t)
	s.needJails()
	return s
}

// onAllCores makes a guest whose jail does not depend on which processors other tests are using.
func onAllCores(t *testing.T, text string) pool.Assignment {
	a := foreign(t, script(text))
	a.Task.Cores = 1 << 10
	return a
}

func TestAJailServesOnlyItsUserAndShowsNothingOfTheLastTask(t *testing.T) {
	e2e.Need(t, "perl")
	s := siteWithJails(t)
	const look = `ls -A . /tmp /var/tmp /dev/shm | grep -c left; cat /proc/sysvipc/* | wc -l;`
	pidOf := func(a pool.Assignment) string {
		a.Task.Command[2] = look + "echo $$;" + a.Task.Command[2]
		o := s.run(a)
		printed := strings.Fields(string(o.Stdout.Text))
		if len(printed) != 3 || printed[0] != "0" || printed[1] != "3" {
			t.Fatalf("a task found %q and said %q", printed, o.Stderr.Text)
		}
		return printed[2]
	}
	// A task's number goes on rising only while its jail is reused.
	isNew := func(a pool.Assignment) bool {
		a.Task.Command[2] += "; for i in $(seq 60); do (:); done"
		return must(strconv.Atoi(pidOf(a))) < 60
	}
	stranger := onAllCores(t, "true")
	stranger.Owner = "bob@home"
	lastBegun := map[string]time.Time{}
	for i, c := range []struct {
		task pool.Assignment
		want bool
	}{
		{onAllCores(t, "touch left /tmp/left /var/tmp/left"), true},
		{onAllCores(t, "touch /dev/shm/left"), false},
		{onAllCores(t, "perl -e 'shmget 0, 1, 0600'"), true},
		{onAllCores(t, "perl -e 'semget 0, 1, 0600'"), true},
		{onAllCores(t, "(sleep 600 &)"), true},
		{onAllCores(t, "perl -e 'setpriority 2, 0, 19'"), true},
		{onAllCores(t, "true"), os.Getuid() != 0}, // root's warden is not the task's account's to change
		{stranger, true},
		{onAllCores(t, "true"), false},
	} {
		begun := time.Now()
		got := isNew(c.task)
		// On a very slow machine, the user's last jail may rightly have expired.
		mayHaveExpired := got && time.Since(lastBegun[c.task.Owner]) >= jailPatience
		if got != c.want && !mayHaveExpired {
			t.Errorf("task %d has a new jail: %v", i, got)
		}
		lastBegun[c.task.Owner] = begun
	}
}

func TestATaskCannotHarmItsWarden(t *testing.T) {
	s := siteWithJails(t)
	before := must(os.Stat(must(os.Executable()))).Mode()
	expectSuccess(t, s.run(foreign(t, script(`for s in TERM KILL STOP SEGV QUIT; do kill -$s 1; done
		cat /proc/1/environ /proc/1/exe; ls /proc/1/fd/ /proc/1/root/; chmod 777 /proc/1/exe /forage/tools/forage
		echo alive`))), "alive\n")
	if after := must(os.Stat(must(os.Executable()))).Mode(); after != before {
		t.Errorf("the program's mode went from %v to %v", before, after)
	}
}

func (s *site) wardensAndTasks() []proc.Process { return proc.Descendants(s.footprint().PID) }

func TestAKilledWardenIsTheSitesFailure(t *testing.T) {
	s, a := siteWithJails(t), foreign(t, script("echo; sleep 600"))
	s.begin(a)
	inJail := s.wardensAndTasks()
	inJail[0].Signal(syscall.SIGKILL)
	expect(t, s.finish(a), job.CauseSite, true, 137, "warden")
	if living(inJail) > 0 {
		t.Error("the task has outlived its warden")
	}
	expectSuccess(t, s.run(foreign(t, command("true"))), "")
}

func TestJailsEndWithAKilledWorker(t *testing.T) {
	s := siteWithJails(t)
	s.begin(foreign(t, script("echo; sleep 600")))
	inJail := s.wardensAndTasks()
	if !s.pool.InTask(inJail[len(inJail)-1].PID) {
		t.Error("a process in a jail is not known to be a task's")
	}
	s.killAlone()
	eventually(t, "the jail's processes end", func() bool { return living(inJail) == 0 })
}

func TestATaskInAJailGetsItsGrace(t *testing.T) {
	s := siteWithJails(t)
	for range 10 {
		a := foreign(t, script(`sh -c 'sleep 600 & trap "sleep 0.02; echo tidied; exit" TERM; echo ready; wait' & wait`))
		s.begin(a)
		s.pool.Stop(s.worker, a.Attempt)
		o := s.finish(a)
		expect(t, o, job.CauseRecalled, true, 143, "stopped")
		if string(o.Stdout.Text) != "ready\ntidied\n" {
			t.Fatalf("printed %q", o.Stdout.Text)
		}
	}
}

func TestWhatAJailHoldsCountsAgainstItsTask(t *testing.T) {
	e2e.Need(t, "perl")
	s := siteWithJails(t)
	for _, folder := range []string{"/tmp", "/var/tmp"} {
		a := foreign(t, script("head -c 1500000 /dev/zero >"+folder+"/f"))
		a.Task.Disk = 1 << 20
		expect(t, s.run(a), job.CauseJob, true, 137, "disk limit of 1M")
	}
	// Each half is within the limit, and no process has either mapped.
	a := foreign(t, script(`head -c 15000000 /dev/zero >/dev/shm/f
		perl -e '$id = shmget 0, 15e6, 0600; shmwrite $id, "x" x 1e5, $_ * 1e5, 1e5 for 0..149'; sleep 600`))
	a.Task.Memory = 20 << 20
	expect(t, s.run(a), job.CauseJob, true, 137, "memory limit of 20M")
}

func TestTheAdminsPathsAppearAsTheyAreWithoutWhatIsHidden(t *testing.T) {
	t.Parallel()
	top, s := must(os.MkdirTemp("/tmp", "jails")), unopenedSite(t)
	t.Cleanup(func() { _ = os.RemoveAll(top) })
	for _, name := range []string{"real/apps/v1/f", "real/apps/site/key", "real/apps/drop/f", "other/f"} {
		path := filepath.Join(top, name)
		check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(name+"\n"), 0o644)))
	}
	check(t, errors.Join(os.Chmod(top, 0o755), os.Chmod(top+"/real/apps/drop", 0o777), os.Chmod(top+"/real/apps/v1", 0o777),
		os.Symlink("real", top+"/link"), os.Symlink("v1", top+"/real/apps/latest"), os.Symlink("site", top+"/real/apps/alias")))
	s.opts.Hidden = append(s.opts.Hidden, top+"/real/apps/site")
	s.open()
	s.needJails()
	for range 2 { // the second task finds the same in the jail that the first has left
		a := onAllCores(t, `cd `+top+`; cat link/apps/latest/f link/apps/site/key link/apps/alias/key other/f
			touch link/apps/v1/new || touch new || mv ../jails* ../moved || touch link/apps/drop/new && echo dropped`)
		a.Policy.Readable, a.Policy.Writable = []string{top + "/link/apps"}, []string{top + "/link/apps/drop"}
		expectSuccess(t, s.run(a), "real/apps/v1/f\ndropped\n")
		check(t, os.Remove(top+"/real/apps/drop/new"))
	}
}

func TestAFolderThatIsClosedToTheGuestsAccountStaysClosed(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("this test is only for root, whose guests have another account")
	}
	t.Parallel()
	top, s := must(os.MkdirTemp("/tmp", "jails")), unopenedSite(t)
	t.Cleanup(func() { _ = os.RemoveAll(top) })
	check(t, errors.Join(os.Chmod(top, 0o755), os.MkdirAll(top+"/closed/site", 0o700),
		os.WriteFile(top+"/closed/f", []byte("closed"), 0o644), os.WriteFile(top+"/f", []byte("open"), 0o644)))
	s.opts.Hidden = append(s.opts.Hidden, top+"/closed/site") // so its neighbours are shown one by one
	s.open()
	s.needJails()
	a := foreign(t, script("cat "+top+"/closed/f; cat "+top+"/f"))
	a.Policy.Readable = []string{top}
	expectSuccess(t, s.run(a), "open")
}

func TestAJailThatWasLongUntouchedStillShowsNothingOfTheLastTask(t *testing.T) {
	s := siteWithJails(t)
	const look = `ls -A . /tmp $TMPDIR | grep -c left; stat -c '%a %F' . $FORAGE_SOCKET; find $FORAGE_SOCKET -mtime +1`
	fresh := string(s.run(onAllCores(t, look)).Stdout.Text)
	for _, change := range []string{
		"touch $TMPDIR/left", "touch -r . /tmp/left; touch left; touch -r /tmp/left .; rm /tmp/left", "chmod 755 .",
		"touch -d 2001-01-01 $FORAGE_SOCKET",
		"chmod 0 $FORAGE_SOCKET", "rm $FORAGE_SOCKET", "rm $FORAGE_SOCKET; mkfifo $FORAGE_SOCKET",
	} {
		// The second of these finds the seal old enough to be trusted.
		for range 2 {
			expectSuccess(t, s.run(onAllCores(t, "sleep 0.03")), "")
		}
		expectSuccess(t, s.run(onAllCores(t, change)), "")
		if seen := string(s.run(onAllCores(t, look)).Stdout.Text); seen != fresh {
			t.Errorf("after %q, a task sees %q and not %q", change, seen, fresh)
		}
	}
}

func TestATaskHasTheUsualTimers(t *testing.T) {
	s := siteWithJails(t)
	expectSuccess(t, s.run(foreign(t, command("cat", "/proc/self/timerslack_ns"))), "50000\n")
}
