package worker

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"

	"forage/internal/slurmnames"
)

// tools is the folder of the commands that a worker puts on its tasks' PATH.
type tools string

const (
	srunScript      = "#!/bin/sh\nexec \"${0%/*}/../forage\" srun \"$@\"\n"
	lookAlikeScript = "#!/bin/sh\nexec \"${0%/*}/../../forage\" slurm \"${0##*/}\" \"$@\"\n"
)

func (t tools) forage() string { return filepath.Join(string(t), "forage") }

// oneNode is the folder of Forage's stand-in for srun. Only a task of one node has it on its PATH.
func (t tools) oneNode() string { return filepath.Join(string(t), "one-node") }

func (t tools) srun() string { return filepath.Join(t.oneNode(), "srun") }

// lookAlikes is the folder of the other commands of Slurm's.
func (t tools) lookAlikes() string { return filepath.Join(t.oneNode(), slurmnames.Folder) }

// toolsPath is what goes before the task's own PATH.
func (a *attempt) toolsPath() string {
	t := a.seen.tools
	path := string(t)
	if a.Task.Nodes == 1 {
		path = t.oneNode() + ":" + path
	}
	// A task that is given the SLURM_JOB_ID of a real batch job needs the real commands.
	if !a.usesAllocation() || os.Getenv("SLURM_JOB_ID") == "" {
		path = t.lookAlikes() + ":" + path
	}
	return path
}

// install puts forage and the look-alikes in the folder. If other accounts cannot reach the program, it is linked or copied
// there.
func (t tools) install() error {
	program, err := os.Executable()
	if err == nil {
		err = t.writeScripts()
	}
	switch {
	case err != nil:
		return err
	case os.Geteuid() != 0 || reachable(program):
		return os.Symlink(program, t.forage())
	case openToAll(program) && os.Link(program, t.forage()) == nil:
		return nil
	}
	from, err := os.Open(program)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(t.forage(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

func (t tools) writeScripts() error {
	err := cmp.Or(os.MkdirAll(t.lookAlikes(), 0o755), os.WriteFile(t.srun(), []byte(srunScript), 0o755))
	for _, name := range slurmnames.Commands() {
		if name != "srun" {
			err = cmp.Or(err, os.WriteFile(filepath.Join(t.lookAlikes(), name), []byte(lookAlikeScript), 0o755))
		}
	}
	return err
}

func openToAll(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&0o001 != 0
}

// reachable reports whether any account can run a program where it lies.
func reachable(path string) bool {
	return openToAll(path) && (path == "/" || reachable(filepath.Dir(path)))
}
