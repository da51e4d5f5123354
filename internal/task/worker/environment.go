package worker

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"forage/internal/task/dialect"
	"forage/internal/task/workerwire"
)

const standardPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// environment returns the command's variables. Where two sources set one name, the later source wins.
func (a *attempt) environment() ([]string, error) {
	gpus, err := gpuNames(a.GPUs)
	if err != nil {
		return nil, err
	}
	view := a.view()
	ofDialect, err := view.Variables()
	if err != nil {
		return nil, err
	}
	home, cores := cmp.Or(a.account.Home, a.tmp), strconv.Itoa(a.Task.Cores)
	if a.Confined || a.Task.Image != "" {
		home = a.tmp
	}
	env := slices.Concat([]string{
		"PATH=" + standardPath, "LANG=C.UTF-8", "HOME=" + home, "USER=" + a.account.Name, "TMPDIR=" + a.tmp,
		"OMP_NUM_THREADS=" + cores, "CUDA_VISIBLE_DEVICES=" + gpus,
	}, a.allocation(), ofDialect, a.Task.Env, []string{
		// These come last, so that a job that was submitted from a task cannot inherit that task's values.
		"FORAGE_JOB=" + view.JobID(), "FORAGE_TASK=" + strconv.Itoa(a.Attempt.Task),
		"FORAGE_ATTEMPT=" + strconv.Itoa(a.Attempt.Number),
		"FORAGE_SITE=" + a.worker.setup.Site, "FORAGE_CORES=" + cores,
		"FORAGE_NODES=" + strconv.Itoa(a.Task.Nodes), "FORAGE_NTASKS=" + strconv.Itoa(view.Ranks()),
	})
	env = append(env, "PATH="+a.worker.tools.path(a.Task.Nodes)+":"+variable(env, "PATH"),
		workerwire.SocketVariable+"="+a.apiSocketPath())
	// Programs disagree on which of two entries counts, so only the last is kept.
	slices.Reverse(env)
	seen := make(map[string]bool, len(env))
	env = slices.DeleteFunc(env, func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
	slices.Reverse(env)
	return env, nil
}

// view is the attempt as a batch system would describe it.
func (a *attempt) view() *dialect.View {
	v := &dialect.View{
		Task: &a.Task, Attempt: a.Attempt, Site: a.worker.setup.Site, Dir: a.dir(), StartDir: a.startDir(), Tmp: a.tmp,
		Forage: a.worker.tools.forage(), Srun: a.worker.tools.srun(), InBatchJob: a.usesAllocation(),
		User: a.account.Name, Hosts: a.hosts,
	}
	v.WriteFile = func(path string, text []byte) error {
		return a.account.Do(func() error { return os.WriteFile(path, text, 0o644) })
	}
	return v
}

// variable returns the last value that env gives a name.
func variable(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value
		}
	}
	return ""
}

// gpuNames turns indexes among the worker's GPUs into the machine's names for them.
func gpuNames(indexes []int) (string, error) {
	visible, limited := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	own := strings.FieldsFunc(visible, func(r rune) bool { return r == ',' || r == ' ' })
	names := make([]string, len(indexes))
	for i, index := range indexes {
		switch {
		case index < 0 || limited && index >= len(own):
			return "", fmt.Errorf("the worker has no GPU %d, since its CUDA_VISIBLE_DEVICES is %q; "+
				"lower the site's count of GPUs", index, visible)
		case limited:
			names[i] = own[index]
		default:
			names[i] = strconv.Itoa(index)
		}
	}
	return strings.Join(names, ","), nil
}
