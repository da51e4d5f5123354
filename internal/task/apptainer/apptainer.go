// Package apptainer finds the program that runs images, and tries whether it can start a container on this machine.
//
// Apptainer's exit status does not tell a container that never started from a command that failed. A trial with an
// image that is known to be good does. Package worker has the command line for a task's own container.
package apptainer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Find returns the path of the program. Nodes may have it elsewhere than the peer's machine, so its name is tried too.
func Find(program string) (string, error) {
	for _, name := range [...]string{program, filepath.Base(program)} {
		if found, err := exec.LookPath(name); err == nil {
			return found, nil
		}
	}
	return "", errors.New("this machine has no Apptainer; install it, or set software.apptainer in the site's config.toml")
}

// Trial is one start of a container.
type Trial struct {
	Program string
	// Credential is the account to run as, or nil for this process's own.
	Credential *syscall.Credential
	// Options are those that a task would be given, such as --userns.
	Options []string
}

// Run returns an error if the container does not start. The image is an empty folder that is shown the machine's programs.
func (t Trial) Run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	home, err := os.MkdirTemp("", "forage-trial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	image := filepath.Join(home, "image")
	args := []string{"--silent", "exec", "--containall", "--no-mount", "bind-paths,hostfs,cwd,home", "--pwd", "/"}
	args = append(args, t.Options...)
	for _, folder := range [...]string{"/usr", "/bin", "/lib", "/lib64", "/etc", "/dev", "/proc", "/sys", "/tmp", "/var/tmp"} {
		err = errors.Join(err, os.MkdirAll(image+folder, 0o755))
	}
	for _, folder := range [...]string{"/usr", "/bin", "/lib", "/lib64"} {
		if _, missing := os.Stat(folder); missing == nil {
			args = append(args, "--bind", folder)
		}
	}
	if t.Credential != nil {
		err = errors.Join(err, os.Chown(home, int(t.Credential.Uid), int(t.Credential.Gid)))
	}
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, t.Program, append(args, image, "/bin/sh", "-c", ":")...)
	cmd.Dir, cmd.SysProcAttr, cmd.WaitDelay = home, &syscall.SysProcAttr{Credential: t.Credential}, time.Second
	cmd.Env = []string{
		"PATH=" + filepath.Dir(t.Program) + ":/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + home, "APPTAINER_CONFIGDIR=" + home,
	}
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("Apptainer cannot start a container (%.300s: %w); "+ //nolint:staticcheck // it is a name
			"allow it user namespaces, or set software.apptainer = \"\"", strings.Join(strings.Fields(string(said)), " "), err)
	}
	return nil
}
