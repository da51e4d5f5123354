package worker

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"forage/internal/task/dialect"
	"forage/internal/task/jail"
	"forage/internal/task/proc"
	"forage/internal/task/workerwire"
	"forage/job"
)

const standardPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// environment returns the command's variables. Where two sources set one name, the later source wins.
func (a *attempt) environment() ([]string, error) {
	view := a.view()
	ofDialect, err := view.Variables()
	if err != nil {
		return nil, err
	}
	home, cores := cmp.Or(a.account.Home, a.seen.tmp), strconv.Itoa(a.Task.Cores)
	if a.Confined || a.Task.Image != "" {
		home = cmp.Or(a.seen.home, a.seen.tmp)
	} else if a.Task.HomeFolder != "" && (a.outcome.InPlace || a.worker.setup.Peer == nil) {
		home = a.Task.HomeFolder
	}
	env := slices.Concat([]string{
		"PATH=" + standardPath, "LANG=C.UTF-8", "HOME=" + home, "USER=" + view.User, "TMPDIR=" + a.seen.tmp,
	}, a.sizing(), a.gpus.Env, a.allocation(), ofDialect, a.Task.Env, a.secrets, []string{
		// These come last, so that a job that was submitted from a task cannot inherit that task's values.
		"FORAGE_JOB=" + view.JobID(), "FORAGE_TASK=" + strconv.Itoa(a.Attempt.Task),
		"FORAGE_ATTEMPT=" + strconv.Itoa(a.Attempt.Number),
		"FORAGE_SITE=" + a.worker.setup.Site, "FORAGE_CORES=" + cores,
		"FORAGE_NODES=" + strconv.Itoa(a.Task.Nodes), "FORAGE_NTASKS=" + strconv.Itoa(view.Ranks()),
		"FORAGE_CONFINEMENT=" + string(a.walls.Level), workerwire.SocketVariable + "=" + a.seen.tmp + apiSocketName,
	})
	if len(a.Task.Secrets) > 0 {
		env = append(env, job.SecretsVariable+"="+strings.Join(a.Task.Secrets, " "))
	}
	env = append(env, a.searchPaths(env)...)
	return lastOfEach(append(env, a.additions(env)...)), nil
}

// lastOfEach keeps only the last entry for each name, since programs disagree on which of two counts.
func lastOfEach(env []string) []string {
	slices.Reverse(env)
	seen := make(map[string]bool, len(env))
	env = slices.DeleteFunc(env, func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
	slices.Reverse(env)
	return env
}

// searchPaths returns the variables that add this node's own programs and libraries to those that the job looks for.
func (a *attempt) searchPaths(env []string) (added []string) {
	path := a.toolsPath() + ":" + proc.Variable(env, "PATH")
	if a.walls.Nested && !a.mounted.view.OwnSystem {
		path += ":" + filepath.Dir(a.Software.Apptainer)
	}
	if len(a.mounted.view.Drivers) > 0 {
		path += ":" + jail.DriversPath
		libraries := strings.TrimSuffix(jail.DriversPath+":"+proc.Variable(env, "LD_LIBRARY_PATH"), ":")
		added = append(added, "LD_LIBRARY_PATH="+libraries)
	}
	return append(added, "PATH="+path)
}

// view is the attempt as a batch system would describe it.
func (a *attempt) view() *dialect.View {
	v := &dialect.View{
		Task: &a.Task, Attempt: a.Attempt, Site: a.worker.setup.Site, Dir: a.seen.dir, StartDir: a.startDir(), Tmp: a.seen.tmp,
		Forage: a.seen.tools.forage(), Srun: a.seen.tools.srun(), InBatchJob: a.usesAllocation(),
		User: a.account.Name, Hosts: a.hosts, GPUs: a.GPUs,
	}
	if a.seen.home != "" { // scripts build paths from the name, as in /scratch/$USER
		v.User = a.Owner
	}
	v.WriteInTmp = func(name string, text []byte) error {
		return a.account.Do(func() error { return os.WriteFile(filepath.Join(a.tmp, name), text, 0o644) })
	}
	return v
}
