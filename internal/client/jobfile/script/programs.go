package script

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/interp"

	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/environs"
)

// This file finds the programs, modules and environments that a script uses.

const (
	// everywhere are the commands that a task has at every site, wherever the submitter's PATH finds them.
	everywhere = "forage srun mpirun mpiexec module ml time deactivate nvidia-smi " +
		"sh bash env cat cp mv rm rmdir mkdir ln ls touch chmod head tail sort uniq wc cut tr tee paste join split seq expr " +
		"sleep date hostname uname whoami id basename dirname realpath readlink mktemp stat du df find xargs grep egrep sed awk " +
		"tar gzip gunzip zcat diff cmp nproc printenv timeout nice nohup stdbuf md5sum sha256sum dd od yes which sync truncate"
	// comparesTimes are the programs whose work depends on the times of files.
	comparesTimes = "make gmake ninja scons cmake snakemake nextflow rake rsync latexmk"
	// otherModuleVerbs are the words after ml that are not the name of a module that the script needs.
	otherModuleVerbs = "purge list avail av spider show reset unload rm del save help whatis unuse try-load"
	standardPath     = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// findIn returns the path of a program in the first of some folders that has it, or "".
func findIn(folders []string, name string) string {
	for _, folder := range folders {
		if info, err := os.Stat(filepath.Join(folder, name)); err == nil && filepath.IsAbs(folder) && info.Mode().IsRegular() {
			return filepath.Join(folder, name)
		}
	}
	return ""
}

// find returns the path of a program as the script would find it here, or "".
func (in *inspector) find(name string) string {
	if strings.Contains(name, "/") {
		path, _ := in.locate(name)
		return path
	}
	folders := slices.Concat(in.job.Environments.Bins, in.addedToPath)
	if in.exportAll {
		// A version manager's shim works only among the rest of its files, and most stand for a program of the system.
		isShim := func(folder string) bool {
			return filepath.Base(folder) == "shims" && findIn(filepath.SplitList(standardPath), name) != ""
		}
		folders = append(folders, slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), isShim)...)
	}
	return findIn(append(folders, filepath.SplitList(standardPath)...), name)
}

// program notes where a command comes from, and warns of one that is nowhere.
func (in *inspector) program(at draft.Place, name string) {
	base := filepath.Base(name)
	in.job.ComparesTimes = in.job.ComparesTimes || draft.OneOf(base, comparesTimes)
	if name == "" || in.defined[name] || interp.IsBuiltin(name) || strings.Contains(name, unknown) || draft.OneOf(name, everywhere) {
		return
	}
	found := in.find(name)
	in.job.Environments.AddFor(base, found)
	if draft.OneOf(base, "uv poetry pdm") {
		in.activateIn(".venv")
	}
	switch {
	case found != "" && in.job.Environments.AddHolding(found):
		in.needsPath = in.needsPath || name == base
	case in.loadsModules: // a module may provide it
	case found != "" && draft.IsSystem(found):
		if !draft.OneOf(base, everywhere) {
			in.needProgram(base)
		}
	case name != base: // its path has been noted as a word
	case found != "":
		in.needsPath = true
		in.path(at, found, reads)
	case in.startup.sourced && (in.startup.defines[name] || in.startup.changesPath):
		in.needStartup(at)
	case in.conditionDepth == 0 && !in.installs && !in.readsUnknown && !in.readsByLine && in.job.Container.Text == "":
		in.plan.Warn(at, "there is no program %s here, so the job will fail unless its site has one; "+
			"check the name, or load the module or activate the environment that has it", name)
	}
}

func (in *inspector) needProgram(name string) {
	const most = 100
	if needs := &in.job.SystemNeeds; !slices.Contains(needs.Programs, name) && len(needs.Programs) < most {
		needs.Programs = append(needs.Programs, name)
	}
}

// module notes each module that the script is sure to load.
func (in *inspector) module(at draft.Place, command string, args []string) {
	names := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") || arg == "" })
	switch {
	case len(names) == 0:
		return
	case names[0] == "use":
		in.ownModules = true
		return
	case draft.OneOf(names[0], "load add"):
		names = names[1:]
	case draft.OneOf(names[0], "swap switch"):
		names = names[len(names)-1:]
	case names[0] == "restore":
		in.keepAtHome(at, "it restores your own collection of modules", "load each of them by name")
		return
	case command == "module" || draft.OneOf(names[0], otherModuleVerbs):
		return
	}
	in.loadsModules = true
	for _, name := range names {
		known, _, partly := strings.Cut(name, unknown)
		if partly {
			known = known[:max(strings.LastIndexByte(known, '/'), 0)]
		}
		switch {
		case in.ownModules || filepath.IsAbs(name):
			in.needProgram("module")
		case known == "":
			in.needProgram("module")
			in.plan.Warn(at, "the name of this module is only known once the script runs; "+
				"to require it, add --require '\"NAME\" in modules'")
		case in.conditionDepth > 0:
			in.needProgram("module")
			in.plan.Warn(at, "the module %s is not required, since this line may not run; to require it, add --require '%s'",
				known, draft.Module(known))
		default:
			name := strings.TrimSuffix(strings.TrimSuffix(known, "/default"), "/")
			mayBeOwn := in.readsUnknown || in.startup.sourced || in.exportAll && isInModulePath(name)
			in.job.Modules = append(in.job.Modules, draft.ModuleUse{Mention: draft.Mention{At: at, Text: name}, MayBeOwn: mayBeOwn})
		}
	}
}

// isInModulePath reports whether the submitter's own MODULEPATH has a module.
func isInModulePath(name string) bool {
	return slices.ContainsFunc(filepath.SplitList(os.Getenv("MODULEPATH")), func(folder string) bool {
		_, plain := os.Stat(filepath.Join(folder, name))
		_, lua := os.Stat(filepath.Join(folder, name+".lua"))
		return plain == nil || lua == nil
	})
}

// conda handles a call of conda, mamba or micromamba.
func (in *inspector) conda(at draft.Place, program string, args []string) {
	name := filepath.Base(program)
	if !in.job.Environments.AddTool(name, in.find(program)) && !in.loadsModules && !in.readsUnknown {
		in.keepAtHome(at, "it runs "+name+", which was not found", "put "+name+" on your PATH before you submit")
		return
	}
	in.needsPath = true
	if len(args) == 0 {
		return
	}
	in.installs = in.installs || slices.Contains(args, "create") || slices.Contains(args, "install")
	for i, arg := range args[1:] {
		option, value, joined := strings.Cut(arg, "=")
		switch names := draft.OneOf(option, "-n --name -p --prefix"); {
		case args[0] != "activate" && args[0] != "run":
			return
		case names && joined:
			in.activateConda(at, value)
			return
		case !strings.HasPrefix(arg, "-") && (args[0] == "activate" || draft.OneOf(args[i], "-n --name -p --prefix")):
			in.activateConda(at, arg)
			return
		}
	}
	if args[0] == "activate" {
		in.activateConda(at, "")
	}
}

// activateConda adds a conda environment that is given by its name or its path.
func (in *inspector) activateConda(at draft.Place, name string) {
	switch {
	case strings.Contains(name, unknown):
		in.keepAtHome(at, "it activates an environment whose name is only known once it runs", "write the name, or add --env")
	case strings.Contains(name, "/") && in.activateIn(name), !strings.Contains(name, "/") && in.job.Environments.ActivateNamed(name):
	case !in.installs:
		in.keepAtHome(at, "it activates the environment "+strings.ReplaceAll(name, submitFolder, ".")+", which was not found",
			"activate it by its path")
	}
}

// activateIn adds the environment in a folder, and reports whether that is one.
func (in *inspector) activateIn(folder string) bool {
	path, _ := in.locate(folder)
	return in.job.Environments.Activate(path)
}

// source handles a file that the script reads into its own shell.
func (in *inspector) source(at draft.Place, name string, args []string) {
	path, _ := in.locate(name)
	switch root := filepath.Dir(filepath.Dir(path)); {
	case name == "activate" || filepath.Base(name) == "activate" && environs.Holding(root) == root && len(args) > 0:
		in.conda(at, filepath.Join(filepath.Dir(name), "conda"), append([]string{"activate"}, args...))
	case strings.HasPrefix(filepath.Base(name), "activate") && in.job.Environments.Activate(root):
	case strings.HasSuffix(name, "bin/activate") && !in.installs:
		in.keepAtHome(at, "it activates an environment that was not found", "activate it by its whole path")
	case environs.Holding(path) != "" && strings.Contains(path, "/etc/profile.d/"), draft.IsSystem(path):
	default:
		in.readsUnknown = !in.follow(name) || in.readsUnknown
	}
}

// container handles a script that starts a container by itself.
func (in *inspector) container(at draft.Place, args []string) {
	in.job.StartsContainers = true
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.Contains(arg, "://") }); i >= 0 {
		in.keepAtHome(at, "it pulls a container, and other sites may not let it reach the registry",
			"make a file with `apptainer pull` first, and run that")
	}
}
