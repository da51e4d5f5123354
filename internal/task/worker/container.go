package worker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"forage/internal/task/apptainer"
	"forage/internal/task/gpu"
	"forage/internal/task/proc"
	"forage/internal/task/sandbox"
)

// containerFolder lies in the attempt's private folder. It holds what the container writes outside the task's folders.
const containerFolder = "container"

// contain runs a launch under Apptainer. The task's variables must not reach Apptainer itself, which
// takes mounts from its environment.
func (a *attempt) contain(inner proc.Command) (proc.Command, error) {
	program, err := apptainer.Find(a.Software.Apptainer)
	if err != nil {
		return proc.Command{}, fmt.Errorf("the job has an image, and %w", err)
	}
	own := filepath.Join(a.private, containerFolder)
	err = a.account.Do(func() error { return errors.Join(os.MkdirAll(own+"/shm", 0o700), os.MkdirAll(own+"/empty", 0o700)) })
	if err != nil {
		return proc.Command{}, fmt.Errorf("make the container's folder: %w", err)
	}
	env := []string{
		"PATH=" + filepath.Dir(program) + ":" + standardPath, "HOME=" + own, "TMPDIR=" + a.tmp,
		"APPTAINER_CONFIGDIR=" + own, "APPTAINER_CACHEDIR=" + own, "APPTAINER_TMPDIR=" + own,
		"APPTAINERENV_PREPEND_PATH=" + a.toolsPath(),
	}
	ownPath := proc.Variable(a.Task.Env, "PATH") != "" // without one, the image's PATH applies
	for _, entry := range inner.Env {
		if key, _, _ := strings.Cut(entry, "="); isIdentifier(key) && key != "HOME" && (key != "PATH" || ownPath) {
			env = append(env, "APPTAINERENV_"+entry)
		}
	}
	command := slices.Concat([]string{
		program, "--silent", "exec", "--containall", "--no-eval", "--no-mount", "bind-paths,hostfs,cwd",
		"--workdir", own, "--home", a.tmp + ":" + containerHome, "--pwd", inner.Dir,
	}, a.containerOptions(), a.mounts(own), []string{filepath.Join(a.work, a.Task.Image)}, inner.Args)
	return proc.Command{Args: command, Env: env, Dir: own}, nil
}

// isIdentifier reports whether a name is safe in the shell code through which Apptainer sets variables.
func isIdentifier(name string) bool {
	return strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789") == "" && name[0] > '9'
}

// rightsOptions say with which rights Apptainer builds the container.
func (a *attempt) rightsOptions() (options []string) {
	if a.Confined { // it gains nothing from setuid programs, Apptainer's included
		options = append(options, "--userns")
	}
	if a.account.UID == 0 { // Apptainer would ask for every capability, and fail where root lacks one
		options = append(options, "--no-privs")
	}
	return options
}

func (a *attempt) containerOptions() []string {
	options := a.rightsOptions()
	if a.walls.Network == sandbox.DeniedNetwork {
		options = append(options, "--net", "--network", "none")
	}
	if fuse, err := os.Stat("/dev/fuse"); err != nil || a.account.UID != 0 && fuse.Mode()&0o006 != 0o006 {
		options = append(options, "--unsquash")
	}
	if len(a.GPUs) > 0 {
		options = append(options, gpuOptions(a.gpus)...)
	}
	return options
}

func gpuOptions(grant gpu.Grant) []string {
	switch grant.Vendor {
	case gpu.AMD:
		return []string{"--rocm"}
	case gpu.Intel: // its libraries come with the image
		return []string{"--bind", strings.Join(grant.Devices, ",")}
	default:
		return []string{"--nv"}
	}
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
	access := map[bool]string{false: readOnly, true: writable}
	for _, graft := range a.mounted.view.Grafts {
		mount(filepath.Join(a.worker.jails.builder.Stage(), graft.At), graft.At, access[graft.Writable || graft.Layer != ""])
	}
	if !a.Confined {
		for _, m := range a.Task.Mounts {
			mount(m.Path, m.Path, access[m.Writable])
		}
	}
	tools := a.worker.tools
	mount(tools.oneNode(), tools.oneNode(), readOnly)
	mount(tools.forage(), tools.forage(), readOnly)
	return options
}

// processes returns the task's own processes, without those of a container's runtime.
func (a *attempt) processes(tree processTree) []proc.Process {
	if a.Task.Image == "" {
		return tree.Processes()
	}
	// The container's PID namespace lies below the jail's, if there is one. Its first process is the runtime's.
	depth := 0
	if a.walls.Jail {
		depth = 1
	}
	return slices.DeleteFunc(tree.Processes(), func(p proc.Process) bool {
		numbers := p.Numbers()
		return len(numbers) <= depth || numbers[depth] == 1
	})
}

// signal signals the task but spares a container's runtime, which would forward the signal or unmount the image.
func (a *attempt) signal(tree processTree, signal syscall.Signal) {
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
