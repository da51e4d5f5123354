package batch

import (
	"fmt"
	"strings"
	"time"

	"forage/lrms"
)

// Quote makes each text one word of the shell.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// Printf returns a shell command that prints data. The shell has printf built in, so the data is
// in no process's arguments, and the escapes keep it from reading as a directive.
func Printf(data []byte) string {
	var text strings.Builder
	for _, b := range data {
		fmt.Fprintf(&text, `\%03o`, b)
	}
	return "printf '" + text.String() + "'"
}

// SetArgs returns a line of shell that sets "$@". Grid Engine reads a directive on any line of a
// script, even within quotes, so the words hold no line break.
func SetArgs(args []string) string {
	return "nl='\n'\nset -- " + strings.ReplaceAll(Quote(args...), "\n", `'"$nl"'`) + "\n"
}

// Prologue begins a job script. Batch systems differ in which of these variables they set.
const Prologue = `#!/bin/sh
unset LC_ALL SUDO_COMMAND SUDO_USER SUDO_UID SUDO_GID
export PATH="${PATH:-/usr/local/bin:/usr/bin:/bin}" USER="${USER:-$(id -un)}"
export HOME="${HOME:-$(getent passwd "$USER" | cut -d: -f6)}"
`

// Supervise is shell that runs "$@" with its input from descriptor 3, and sets status. A signal to
// the script alone reaches the worker, and the script outlives it to say how it ended.
const Supervise = `"$@" <&3 3<&- 5<&- &
worker=$!
exec 3<&-
trap 'signalled=1; kill -TERM $worker 2>/dev/null' TERM INT HUP USR1 USR2 XCPU
wait $worker; status=$?
while kill -0 $worker 2>/dev/null; do wait $worker; status=$?; done
`

// OpenInput returns shell that opens descriptor 3 on data. The data goes into a temporary file only after that
// file's name is removed, so no other process can open it.
func OpenInput(data []byte) string {
	return `file=$(mktemp) && exec 4>"$file" 3<"$file" && rm "$file" && ` + Printf(data) + " >&4 && exec 4>&- || exit\n"
}

// SpoolScript returns a job script that takes its input from a spool that the node shares, and
// leaves its errors and an exit record there. The record appears whole or not at all. The script's
// own status is 0 or 1, because Grid Engine requeues a job that exits with 99 and parks one with 100.
func SpoolScript(s *Submission) string {
	// The batch system's clock starts before the script does.
	nearLimit := s.Warning() - min(s.Warning()*2/3, time.Minute)
	return Prologue + SetArgs(s.Command) + fmt.Sprintf(`spool=%s
exec 2>>"$spool/%s" 3<"$spool/%[3]s"
rm -f "$spool/%[3]s"
began=$(date +%%s)
%[4]sif [ -n "$signalled" ]; then
	status=%[5]s
	[ $(($(date +%%s) - began)) -lt %[6]d ] || status=%[7]s
fi
umask 022
echo $status >"$spool/%[8]s.new" && mv "$spool/%[8]s.new" "$spool/%[8]s"
[ $status = 0 ]
`, Quote(string(s.Spool)), ErrorsFile, InputFile, Supervise, stopped, Seconds(nearLimit), timedOut, exitFile)
}

// An exit record holds a status, or one of these.
const stopped, timedOut = "stopped", "timeout"

// exit reads the exit record of a worker, and reports whether there is one.
func (s Spool) exit() (lrms.Worker, bool) {
	text, found := s.Read(exitFile)
	switch {
	case !found:
		return lrms.Worker{}, false
	case text == stopped:
		return lrms.Worker{Cause: lrms.Evicted, Reason: "the batch system preempted, suspended or removed the worker"}, true
	case text == timedOut:
		return lrms.Worker{Cause: lrms.Evicted, Reason: "the batch system ended the worker at its time limit"}, true
	case text == "0":
		return lrms.Worker{Cause: lrms.Exited, Reason: ExitReason(0)}, true
	}
	return lrms.Worker{Cause: lrms.Failed, Reason: ExitReason(max(1, Count(text)))}, true
}
