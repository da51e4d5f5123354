package worker

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"forage/internal/task/proc"
	"forage/job"
)

// startDir is the folder in which the command starts, as the task knows it.
func (a *attempt) startDir() string { return below(a.seen.dir, a.Task.WorkDir) }

// launch returns what is forked for a task: its command, or a container or a shell that then runs the command.
func (a *attempt) launch() (proc.Command, error) {
	env, err := a.environment()
	if err != nil {
		return proc.Command{}, err
	}
	a.env = env
	l := proc.Command{Args: slices.Concat([]string{a.program()}, a.Task.Command[1:]), Env: env, Dir: a.startDir()}
	if a.outcome.InPlace || a.hasLiveFolder() {
		l.Args = a.scriptCommand()
	}
	switch {
	case a.Task.Image != "":
		return a.contain(l)
	case a.hasPrologue():
		return a.afterPrologue(l)
	}
	return l, nil
}

// program returns the command's first word, for this platform. A program that is one of the inputs is found even if
// the command starts in another folder.
func (a *attempt) program() string {
	t, name := &a.Task, a.Task.Command[0]
	i := slices.IndexFunc(t.Programs, func(p job.Program) bool { return p.OS == runtime.GOOS && p.Arch == runtime.GOARCH })
	if i >= 0 {
		name = t.Programs[i].Path
	} else if a.startDir() == a.seen.work || !strings.Contains(name, "/") ||
		t.Dir == "" && pathExists(below(below(a.work, t.WorkDir), name)) {
		return name
	}
	if filepath.IsLocal(name) && pathExists(filepath.Join(a.work, name)) {
		return filepath.Join(a.seen.work, name)
	}
	return name
}

func pathExists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (a *attempt) hasPrologue() bool {
	return a.Task.Prologue && a.Task.Image == "" && a.Software.Prologue != ""
}

// prologueWrapper is the bash script that runs the site's prologue and then the command. Its arguments are the
// prologue, a file to remove if the prologue succeeds, and the command. Shell functions like module reach a script
// only through bash, so a script for sh is run by bash under the name sh.
const prologueWrapper = `forage_prologue() { eval "$1"; }
forage_prologue "$1" </dev/null >&2 || exit
set +eu
unset -f forage_prologue
command -p rm -f -- "$2"
shift 2
for forage_name in $(compgen -A function); do export -f "$forage_name"; done
cd -- "$forage_start" || exit
case $1 in
sh | /bin/sh | /usr/bin/sh) shift; exec -a sh "$BASH" "$@" ;;
*/*) if [ -f "$1" ] && [ -x "$1" ] && IFS= read -r -n 40 forage_line <"$1" &&
	[[ $forage_line =~ ^#!\ *((/usr)?/bin/|/usr/bin/env\ )sh(\ +(-[a-z]+))?\ *$ ]]; then
	exec -a sh "$BASH" ${BASH_REMATCH[4]} -- "$@"
fi ;;
esac
exec -- "$@"
`

// prologueMarkName is the file in the task's TMPDIR that the wrapper removes.
const prologueMarkName = "/.prologue"

func (a *attempt) prologueMark() string { return a.tmp + prologueMarkName }

func (a *attempt) afterPrologue(l proc.Command) (proc.Command, error) {
	bash := slices.IndexFunc(bashPaths, pathExists)
	if a.mounted.view.OwnSystem {
		bash = 0
	} else if bash < 0 {
		return l, errors.New("the site's prologue needs bash, which this machine lacks")
	}
	wrapper := "forage_start=$PWD\n" + prologueWrapper
	mark := a.seen.tmp + prologueMarkName
	l.Args = slices.Concat([]string{bashPaths[bash], "-c", wrapper, "forage", a.Software.Prologue, mark}, l.Args)
	return l, a.account.Do(func() error { return os.WriteFile(a.prologueMark(), nil, 0o600) })
}

var bashPaths = []string{"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"}

// checkPrologue blames the site if the prologue ended before the command could start.
func (a *attempt) checkPrologue() error {
	if a.hasPrologue() && pathExists(a.prologueMark()) {
		return errors.New("the site's prologue failed or exited; the task's standard error may say why, " +
			"and software.prologue in the site's config.toml must be mended")
	}
	return nil
}
