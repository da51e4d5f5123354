package script

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/environs"
	"forage/internal/slurmnames"
)

// This file decides which of the submitter's variables go with a script.

var (
	// replaced matches the variables that each task gets its own values of, and those that mean nothing beyond one shell.
	replaced = draft.Pattern(`^(SLURM_.*|SLURMD_.*|SBATCH_.*|PBS_.*|SGE_.*|FORAGE_.*|JOB_ID|NSLOTS|HOME|USER|LOGNAME|` +
		`TMPDIR|TMP|TEMP|PWD|OLDPWD|SHLVL|_|PS[0-4]|` +
		`PROMPT_COMMAND|TERM|COLORTERM|COLUMNS|LINES|LS_COLORS|HOSTNAME|HOST|.*_VISIBLE_DEVICES|SRUN_CPUS_PER_TASK|` +
		`BASH_FUNC_(forage|` + strings.Join(slurmnames.Commands(), "|") + `)%%)$`)
	// ofHost matches those that describe the submit host or the login there, and would mislead on a node.
	ofHost = draft.Pattern(`^(DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|SSH_.*|XDG_(RUNTIME_DIR|SESSION_.*|SEAT.*|VTNR)|DBUS_.*|` +
		`KRB5CCNAME|X509_USER_PROXY|GPG_.*|TMUX.*|STY|WINDOW.*|VSCODE_.*|SUDO_.*|MAIL|LD_PRELOAD|(?i:.*_PROXY)|` +
		`SSL_CERT_(FILE|DIR)|.*_CA_(BUNDLE|CERTS))$`)
	// ofSystem matches those that only make sense in the home's own system.
	ofSystem = draft.Pattern(`^(BASH_FUNC_.*|BASH_ENV|ENV|FPATH|MODULE.*|LOADEDMODULES.*|_LMFILES_.*|_*LMOD_.*|` +
		`_ModuleTable.*|__MODULES_.*)$`)
	// credential matches the names of variables that may hold a secret, and loginInURL the values.
	credential = draft.Pattern(`(?i)TOKEN($|_|S$)|SECRET|PASS(WORD|WD|PHRASE|$|_)|KEY($|_|S$)|CREDENTIAL|AUTH($|_|Z|ORIZ)|` +
		`COOKIE|PRIVATE|_(PWD|PW|PAT|DSN)$|WEBHOOK`)
	smallNumber = draft.Pattern(`^\d{1,6}$`)
	loginInURL  = draft.Pattern(`://[^/\s]*:[^/\s]*@`)
)

// homeVariables are given to a plain script that runs in its home's system.
var homeVariables = strings.Fields("PATH LD_LIBRARY_PATH PYTHONPATH PERL5LIB R_LIBS R_LIBS_USER VIRTUAL_ENV " +
	"CONDA_EXE CONDA_PREFIX CONDA_DEFAULT_ENV CONDA_SHLVL MAMBA_EXE MAMBA_ROOT_PREFIX")

// IsSecret reports whether a variable stays at home unless the user names it.
func IsSecret(name, value string) bool {
	isCount := smallNumber().MatchString(value) && !strings.Contains(strings.ToUpper(name), "PASSW") // as in MAX_TOKENS=512
	return credential().MatchString(name) && !isCount || loginInURL().MatchString(value)
}

// exports reports whether the script's batch system would give it all of the submitter's variables.
func (b *batch) exports() bool { return b.exportAll && b.job.Dialect != "" }

// isExported reports whether exportVariables passes a variable on.
func (b *batch) isExported(name, value string) bool {
	const maxExportedBytes = 32 << 10
	return b.exports() && !IsSecret(name, value) && !ofHost().MatchString(name) && len(value) <= maxExportedBytes &&
		utf8.ValidString(name+value)
}

// exportVariables puts the submitter's variables before the job's own, and names those that it keeps back.
func (in *inspector) exportVariables() {
	j := in.job
	var passed, secrets, others []string
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case name == "HOME" && in.exports() && j.Container.Text == "" && filepath.IsAbs(value) && utf8.ValidString(value):
			j.HomeEnv = append(j.HomeEnv, entry) // it need not be the one in the list of accounts
		case name == "" || j.HasVariable(name) || replaced().MatchString(name):
		case j.Container.Text != "" && (searchList().MatchString(name) || slices.Contains(homeVariables, name)): // it has its own
		case in.exportAll && j.Dialect == "" && slices.Contains(homeVariables, name), in.exports() && ofSystem().MatchString(name):
			if utf8.ValidString(entry) && (!IsSecret(name, value) || strings.HasPrefix(name, "BASH_FUNC_")) {
				j.HomeEnv = append(j.HomeEnv, entry)
			}
		case !in.exports():
		case slices.Contains(taskSecrets(), name):
			j.Secrets = append(j.Secrets, name)
		case in.isExported(name, value):
			passed = append(passed, entry)
		case IsSecret(name, value) && !ofHost().MatchString(name):
			secrets = append(secrets, name)
		default:
			others = append(others, name)
		}
	}
	if in.exportAll && !in.exports() && j.Container.Text == "" && (in.needsPath || len(j.Environments.Mounts) > 0) {
		passed = ActivationOf(&j.Environments)
	}
	j.Env = slices.Concat(withStandardPath(passed), j.Environments.Env, j.Env)
	forSecrets, forOthers := "--secret NAME", "--env NAME"
	if in.isForLookAlike {
		forSecrets, forOthers = "--export=ALL,NAME", "--export=ALL,NAME"
	}
	if len(secrets) > 0 {
		in.plan.Note("these variables may hold secrets, and stay here unless you add %s: %s", forSecrets, strings.Join(secrets, ", "))
	}
	if len(others) > 0 {
		in.plan.Note("these variables describe this machine, and stay here unless you add %s: %s", forOthers,
			strings.Join(others, ", "))
	}
}

// ActivationOf returns the submitter's variables that a job needs in order to use the active ones of its environments.
func ActivationOf(set *environs.Set) []string {
	env := slices.DeleteFunc(set.Activation(), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return name == "PATH" || IsSecret(name, value) || replaced().MatchString(name) || !utf8.ValidString(entry)
	})
	for _, name := range [...]string{"PATH", "R_LIBS", "R_LIBS_USER", "R_LIBS_SITE", "MAMBA_EXE", "MAMBA_ROOT_PREFIX", "CONDA_EXE"} {
		if value := os.Getenv(name); value != "" && utf8.ValidString(value) {
			env = append(env, name+"="+value)
		}
	}
	return withStandardPath(env)
}

// withStandardPath adds to the PATH among some variables the folders in which other sites keep their programs.
func withStandardPath(env []string) []string {
	for i, entry := range env {
		if path, isPath := strings.CutPrefix(entry, "PATH="); isPath {
			for _, folder := range [...]string{"/usr/local/bin", "/usr/bin", "/bin"} {
				if !slices.Contains(filepath.SplitList(path), folder) {
					env[i] += ":" + folder
				}
			}
		}
	}
	return env
}
