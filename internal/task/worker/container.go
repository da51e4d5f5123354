package worker

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"forage/internal/task/proc"
)

// containerFolder lies in the attempt's private folder. It holds what the container writes outside the task's folders.
const containerFolder = "container"

// contain runs a launch under Apptainer. The task's variables must not reach Apptainer itself, which
// takes mounts from its environment.
func (a *attempt) contain(inner launch) (launch, error) {
	program, err := exec.LookPath(a.Software.Apptainer)
	if err != nil { // nodes may have it elsewhere than the peer's machine
		if program, err = exec.LookPath(filepath.Base(a.Software.Apptainer)); err != nil {
			return launch{}, errors.New("the job has an image, and this machine has no Apptainer; " +
				"install it, or set software.apptainer in the site's config.toml")
		}
	}
	own := filepath.Join(a.private, containerFolder)
	err = a.account.Do(func() error { return errors.Join(os.MkdirAll(own+"/shm", 0o700), os.Mkdir(own+"/empty", 0o700)) })
	if err != nil {
		return launch{}, fmt.Errorf("make the container's folder: %w", err)
	}
	env := []string{
		"PATH=" + filepath.Dir(program) + ":" + standardPath, "HOME=" + own, "TMPDIR=" + a.tmp,
		"APPTAINER_CONFIGDIR=" + own, "APPTAINER_CACHEDIR=" + own, "APPTAINER_TMPDIR=" + own,
		"APPTAINERENV_PREPEND_PATH=" + a.worker.tools.path(a.Task.Nodes),
	}
	ownPath := variable(a.Task.Env, "PATH") != "" // without one, the image's PATH applies
	for _, entry := range inner.env {
		if key, _, _ := strings.Cut(entry, "="); isIdentifier(key) && key != "HOME" && (key != "PATH" || ownPath) {
			env = append(env, "APPTAINERENV_"+entry)
		}
	}
	command := slices.Concat([]string{
		program, "--silent", "exec", "--containall", "--no-eval", "--no-mount", "bind-paths,hostfs,cwd",
		"--workdir", own, "--home", a.tmp + ":/home/task", "--pwd", inner.dir,
	}, a.containerOptions(), a.mounts(own), []string{filepath.Join(a.work, a.Task.Image)}, inner.command)
	return launch{command: command, env: env, dir: own}, nil
}

// isIdentifier reports whether a name is safe in the shell code through which Apptainer sets variables.
func isIdentifier(name string) bool {
	return strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789") == "" && name[0] > '9'
}

func (a *attempt) containerOptions() (options []string) {
	if a.Confined { // it gains nothing from setuid programs, Apptainer's included
		options = append(options, "--userns")
	}
	if a.account.UID == 0 { // Apptainer would ask for every capability, and fail where root lacks one
		options = append(options, "--no-privs")
	}
	if a.Confined && a.Policy.NoNetwork {
		options = append(options, "--net", "--network", "none")
	}
	if fuse, err := os.Stat("/dev/fuse"); err != nil || a.account.UID != 0 && fuse.Mode()&0o006 != 0o006 {
		options = append(options, "--unsquash")
	}
	if len(a.GPUs) > 0 {
		options = append(options, "--nv")
	}
	return options
}

func (a *attempt) mounts(own string) (options []string) {
	mount := func(from, to, how string) {
		field := func(text string) string { return `"` + strings.ReplaceAll(text, `"`, `""`) + `"` }
		options = append(options, "--mount", "type=bind,"+field("src="+from)+","+field("dst="+to)+how)
	}
	const readOnly, writable = ",ro", ""
	share := func(paths []string, how string) {
		for _, path := range paths {
			for _, part := range a.worker.sandbox.Visible(path) {
				mount(part, part, how)
			}
		}
	}
	share(a.Software.Paths, readOnly)
	if a.Confined {
		share(a.Policy.Writable, writable)
		mount(own+"/empty", "/sys/fs/cgroup", readOnly) // or it could lift its limits
	}
	mount(own+"/shm", "/dev/shm", writable)
	mount(a.work, a.work, writable)
	mount(a.tmp, a.tmp, writable)
	if a.Task.Dir != "" {
		mount(a.Task.Dir, a.Task.Dir, writable)
	}
	tools := a.worker.tools
	mount(tools.oneNode(), tools.oneNode(), readOnly)
	mount(tools.forage(), tools.forage(), readOnly)
	return options
}

// processes returns the task's own processes, without those of a container's runtime.
func (a *attempt) processes(tree *proc.Tree) []proc.Process {
	return slices.DeleteFunc(tree.Processes(), func(p proc.Process) bool { return a.Task.Image != "" && !p.Contained() })
}

// signal signals the task but spares a container's runtime, which would forward the signal or unmount the image.
func (a *attempt) signal(tree *proc.Tree, signal syscall.Signal) {
	var contained []proc.Process
	if a.Task.Image != "" {
		contained = a.processes(tree)
	}
	for _, p := range contained {
		p.Signal(signal)
	}
	if len(contained) == 0 {
		tree.Signal(signal)
	}
}
