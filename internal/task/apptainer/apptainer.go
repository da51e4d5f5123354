// Package apptainer finds the program that runs images, and tries whether it can start a container on this machine.
//
// Apptainer's exit status does not tell a container that never started from a command that failed. A trial with an
// image that is known to be good does. Package worker has the command line for a task's own container.
package apptainer

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"forage/internal/task/proc"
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

// Patience is how long a trial may take. One that takes longer has shown no fault.
const Patience = 30 * time.Second

// Trial makes an image in an empty folder, and returns the command that starts a container of it. The image has nothing
// of its own, and is shown the machine's programs. The options are those that a task would be given, such as --userns.
func Trial(program, home string, options []string) (_ proc.Command, err error) {
	image := filepath.Join(home, "image")
	args := []string{program, "--silent", "exec", "--containall", "--no-mount", "bind-paths,hostfs,cwd,home", "--pwd", "/"}
	for _, folder := range [...]string{"/usr", "/bin", "/lib", "/lib64", "/etc", "/dev", "/proc", "/sys", "/tmp", "/var/tmp"} {
		err = errors.Join(err, os.MkdirAll(image+folder, 0o755))
	}
	for _, folder := range [...]string{"/usr", "/bin", "/lib", "/lib64"} {
		if _, missing := os.Stat(folder); missing == nil {
			args = append(args, "--bind", folder)
		}
	}
	return proc.Command{
		Args: slices.Concat(args, options, []string{image, "/bin/sh", "-c", ":"}), Dir: home,
		Env: []string{
			"PATH=" + filepath.Dir(program) + ":/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + home, "TMPDIR=" + home,
			"APPTAINER_CONFIGDIR=" + home,
		},
	}, err
}

// Fault describes a trial that has failed, by what it printed.
func Fault(printed []byte) error {
	return fmt.Errorf("no container can start (Apptainer says: %.300s); "+
		`allow it user namespaces and /dev/fuse, or set software.apptainer = ""`, strings.Join(strings.Fields(string(printed)), " "))
}

// Folders returns what a task must see of its machine, beside the system, in order to run the program by itself.
func Folders(program string) []string {
	folders := []string{"/var/lib/apptainer", "/var/apptainer", "/var/lib/singularity", "/var/singularity"}
	prefix := filepath.Dir(filepath.Dir(program))
	if prefix == "/" || prefix == "/usr" {
		return folders
	}
	for _, name := range strings.Fields("bin lib libexec etc/apptainer etc/singularity var/apptainer var/singularity") {
		folders = append(folders, filepath.Join(prefix, name))
	}
	return folders
}
