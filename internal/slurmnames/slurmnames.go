// Package slurmnames names the look-alikes of Slurm's commands, and the folders that hold them.
package slurmnames

import (
	"path/filepath"
	"slices"
	"strings"
)

// Folder is the last name of every folder of look-alikes. Forage knows them by it on a PATH.
const Folder = "forage-slurm-commands"

// Commands lists the look-alikes.
func Commands() []string {
	return []string{"sacct", "sacctmgr", "salloc", "sbatch", "scancel", "scontrol", "seff", "sinfo", "squeue", "srun", "sshare"}
}

// Without returns a PATH without any folder of look-alikes.
func Without(path string) string {
	isOurs := func(folder string) bool { return filepath.Base(folder) == Folder }
	return strings.Join(slices.DeleteFunc(strings.Split(path, ":"), isOurs), ":")
}
