package batch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"forage/lrms"
)

const (
	defaultTimeout = 30 * time.Second
	// killGrace is the time between SIGTERM, which sudo passes on, and SIGKILL, which it cannot.
	killGrace = time.Second
	// maxOutput is far above the listing of any cluster, and stops a command that runs away.
	maxOutput = 256 << 20
)

// Runner runs a batch system's commands, each within a time-out.
type Runner struct {
	env     []string
	shared  []string // the part of env that says where the batch system is
	timeout time.Duration
}

// NewRunner returns a runner. Both lists hold prefixes of environment variables.
//
// Commands get the peer's environment without the variables in drop, which would act as options. The variables in
// locate say where the batch system is, and are always kept. A submit, or a command under sudo, gets only those,
// PATH and the admin's own.
func NewRunner(settings *lrms.Settings, locate, drop []string) *Runner {
	r := &Runner{timeout: cmp.Or(settings.Timeout.Duration, defaultTimeout)}
	for _, pair := range os.Environ() {
		has := func(prefix string) bool { return strings.HasPrefix(pair, prefix) }
		if slices.ContainsFunc(locate, has) || has("PATH=") {
			r.shared = append(r.shared, pair)
		} else if !slices.ContainsFunc(drop, has) {
			r.env = append(r.env, pair)
		}
	}
	r.shared = append(append(r.shared, settings.Env...), "LC_ALL=C")
	r.env = append(r.env, r.shared...)
	return r
}

// Getenv returns one of the variables that say where the batch system is.
func (r *Runner) Getenv(name string) string {
	for _, pair := range slices.Backward(r.shared) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// Find returns the absolute path of a program.
func (r *Runner) Find(program string) (string, error) {
	if filepath.IsAbs(program) {
		return exec.LookPath(program)
	}
	for _, dir := range filepath.SplitList(r.Getenv("PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil && filepath.IsAbs(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not on the peer's PATH; add its folder to PATH, or run the peer on a machine that has it", program)
}

// Command is one run of a program.
type Command struct {
	Args  []string
	Input []byte
	// Env holds further variables. Under sudo other users can see them.
	Env []string
	// Account is whom to run as; empty means the peer's own.
	Account string
	// Bare leaves out the peer's environment, which a submit could pass on to the job.
	Bare bool
}

// Output runs a program as the peer.
func (r *Runner) Output(ctx context.Context, args ...string) (string, error) {
	return r.Run(ctx, Command{Args: args})
}

// Run returns a command's standard output, even if it fails.
func (r *Runner) Run(ctx context.Context, c Command) (string, error) {
	name := filepath.Base(c.Args[0])
	path, err := r.Find(c.Args[0])
	if err != nil {
		return "", err
	}
	args := append([]string{path}, c.Args[1:]...)
	if !Own(c.Account) {
		sudo, err := r.Find("sudo")
		if err != nil {
			return "", err
		}
		name += " as " + c.Account
		args = slices.Concat([]string{sudo, "-n", "-u", c.Account}, r.shared, c.Env, args)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, r.timeout,
		fmt.Errorf("no answer in %s; if the batch system is only slow, raise the timeout setting", r.timeout))
	defer cancel()
	var stdout, stderr boundedBuffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	// The peer's own directory may be closed to the account.
	cmd.Dir, cmd.Env = "/", slices.Concat(r.env, c.Env)
	if c.Bare {
		cmd.Env = slices.Concat([]string{"HOME=" + os.Getenv("HOME")}, r.shared, c.Env)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(c.Input), &stdout, &stderr
	err = runAsGroup(cmd, min(r.timeout, outputTimeout))
	switch {
	case err == nil:
	case errors.Is(err, exec.ErrWaitDelay):
		err = fmt.Errorf("%s has left a process that holds its output; redirect that one's to a file or /dev/null", name)
	case ctx.Err() != nil:
		err = fmt.Errorf("%s: %w", name, context.Cause(ctx))
	default:
		err = fmt.Errorf("%s: %s (%w)", name, cmp.Or(Tail(stderr.text.String()), Tail(stdout.text.String()), "no message"), err)
	}
	return stdout.text.String(), err
}

const outputTimeout = 10 * time.Second

// runAsGroup runs a command in its own process group, and ends the whole group if the command's context ends.
// After the command has exited, it waits up to outputWait for the rest of the output: a busy peer reads late, and
// a listing that is cut short would hide workers.
func runAsGroup(cmd *exec.Cmd, outputWait time.Duration) error {
	var kill *time.Timer
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, outputWait
	cmd.Cancel = func() error {
		group := -cmd.Process.Pid
		kill = time.AfterFunc(killGrace, func() { _ = syscall.Kill(group, syscall.SIGKILL) })
		return syscall.Kill(group, syscall.SIGTERM)
	}
	err := cmd.Run()
	if kill != nil {
		kill.Stop()
	}
	return err
}

type boundedBuffer struct{ text strings.Builder }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxOutput {
		return 0, errors.New("too much output")
	}
	return b.text.Write(p)
}

// Self returns the name of the peer's account.
var Self = sync.OnceValue(func() string {
	if u, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil {
		return u.Username
	}
	// Without cgo, only a program can ask a directory service.
	ctx, cancel := context.WithTimeout(context.Background(), defaultTimeout)
	defer cancel()
	name, _ := exec.CommandContext(ctx, "id", "-un").Output()
	return cmp.Or(strings.TrimSpace(string(name)), os.Getenv("USER"))
})

// Own reports whether an account is the peer's.
func Own(account string) bool { return account == "" || account == Self() }
