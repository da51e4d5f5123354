package dagnode

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"forage/internal/client/jobfile/condor"
	"forage/internal/client/jobfile/draft"
)

const (
	exitCannotRun = 127
	// lingering is how long a script's output is still read after it has exited, if its children keep that open.
	lingering = time.Second
)

// runScript runs a script in the node's folder, and returns its value as DAGMan would. found is nil for a PRE script.
func (r *Runner) runScript(ctx context.Context, kind string, script *condor.Script, found *results) (value int) {
	macros, args := r.macros(found), make([]string, len(script.Words))
	for i, word := range script.Words {
		args[i] = word
		if filled, isMacro := macros[strings.ToUpper(word)]; isMacro {
			args[i] = filled
		}
	}
	folder := draft.Join(r.Node.Top, r.Node.Folder)
	command := exec.CommandContext(ctx, runnable(folder, args[0]), args[1:]...)
	stderr := &lineEnder{Writer: r.Stderr}
	command.Dir, command.Stdout, command.Stderr, command.WaitDelay = folder, r.Stdout, stderr, lingering
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	if script.DebugFile != "" {
		debug, err := os.OpenFile(draft.Join(folder, script.DebugFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
		if err != nil {
			r.say("warning: %v", err)
		} else {
			defer debug.Close()
			fmt.Fprintf(debug, "*** Node=%s Type=%s Cmd='%s'\n", r.Node.Name, kind, strings.Join(args, " "))
			copyTo(debug, command, script.DebugStream)
		}
	}
	err := command.Run()
	stderr.endLine()
	if command.ProcessState == nil {
		r.say("the %s script %s cannot be run: %v; check its path and its #! line", kind, args[0], errors.Unwrap(err))
		return exitCannotRun
	}
	r.say("the %s script %s has ended with %s", kind, args[0], command.ProcessState)
	if status, known := command.ProcessState.Sys().(syscall.WaitStatus); known && status.Signaled() {
		return -int(status.Signal())
	}
	return command.ProcessState.ExitCode()
}

func copyTo(debug io.Writer, command *exec.Cmd, stream string) {
	if stream != "STDERR" {
		command.Stdout = io.MultiWriter(command.Stdout, debug)
	}
	if stream != "STDOUT" {
		command.Stderr = io.MultiWriter(command.Stderr, debug)
	}
}

// runnable returns the path by which to run a program of the folder. As with a job's executable, a script runs even if it
// lacks the permission or a #! line, or has the line ends of Windows. It is then a copy that runs.
func runnable(folder, name string) string {
	path := draft.Join(folder, name)
	info, err := os.Stat(path)
	if err != nil && !strings.Contains(name, "/") {
		return name
	} else if err != nil || draft.IsSystem(path) {
		return path
	}
	file, err := draft.Open(path)
	if err != nil || !file.Converted && info.Mode()&0o100 != 0 && strings.HasPrefix(file.Text, "#!") {
		return path
	}
	if !strings.HasPrefix(file.Text, "#!") {
		file.Text = "#!/bin/sh\n" + file.Text
	}
	copied := filepath.Join(os.TempDir(), "script-"+filepath.Base(path))
	if os.WriteFile(copied, []byte(file.Text), 0o700) != nil {
		return path
	}
	return copied
}

// macros returns the values of condor.ScriptMacros and, after the jobs, of condor.ResultMacros.
func (r *Runner) macros(found *results) map[string]string {
	values := map[string]string{"$JOB": r.Node.Name, "$NODE": r.Node.Name}
	numbers := map[string]int{
		"$RETRY": r.retry, "$MAX_RETRIES": r.Node.MaxRetries, "$DAGID": r.Node.DAGID,
		"$DAG_STATUS": condor.Try{FailedNodes: r.steps.failed}.Status(), "$NODE_COUNT": r.steps.all,
		"$QUEUED_COUNT": r.steps.running, "$DONE_COUNT": r.steps.succeeded, "$FAILED_COUNT": r.steps.failed,
		"$FUTILE_COUNT": r.steps.cancelled,
	}
	if found != nil {
		numbers["$RETURN"], numbers["$PRE_SCRIPT_RETURN"], numbers["$CLUSTERID"] = found.value, r.note.PreReturn, r.note.Cluster
		numbers["$JOB_COUNT"], numbers["$JOB_ABORT_COUNT"] = found.jobs, found.removed
		values["$JOBID"] = fmt.Sprintf("%d.%d", r.note.Cluster, max(found.jobs-1, 0))
		values["$SUCCESS"] = map[bool]string{true: "True", false: "False"}[found.value == 0]
		values["$EXIT_CODES"], values["$EXIT_CODE_COUNTS"], values["$EXIT_CODE_LIST"] = found.exitCodes()
	}
	for name, number := range numbers {
		values[name] = strconv.Itoa(number)
	}
	return values
}

// lineEnder can end the last line that was written through it, so that the next message begins on one of its own.
type lineEnder struct {
	io.Writer
	isInLine bool
}

func (l *lineEnder) Write(text []byte) (int, error) {
	if len(text) > 0 {
		l.isInLine = !bytes.HasSuffix(text, []byte("\n"))
	}
	return l.Writer.Write(text)
}

func (l *lineEnder) endLine() {
	if l.isInLine {
		fmt.Fprintln(l)
	}
}
