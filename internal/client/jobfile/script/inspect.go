package script

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"forage/internal/client/jobfile/draft"
)

const (
	// textCommands are commands whose arguments are patterns or prose, which may only look like paths.
	textCommands = "echo printf sed awk gawk grep egrep zgrep perl tr cut expr paste"
	// everywhere are the commands that a task has at every site, wherever the submitter's PATH finds them.
	everywhere = "forage srun mpirun mpiexec module ml time"
	// launchers are commands that run the program which follows their options.
	launchers = "srun mpirun mpiexec exec nohup nice time timeout env stdbuf"
	// otherModuleVerbs are the words after ml that are not the name of a module that the script needs.
	otherModuleVerbs = "purge list avail av spider show reset unload rm del save help whatis unuse try-load"
	// maxFollowed is the most other scripts that are inspected along with the job's own.
	maxFollowed = 16
)

// launcherValue matches the arguments of a launcher that are counts, times or settings, and so are not its program.
var launcherValue = draft.Pattern(`^([\d.]+[smhd]?|` + unknown + `|\w+=.*)$`)

// homeVariables are given to a job that stays at home, if its batch system would export them.
var homeVariables = strings.Fields("PATH LD_LIBRARY_PATH PYTHONPATH PERL5LIB R_LIBS R_LIBS_USER VIRTUAL_ENV " +
	"CONDA_EXE CONDA_PREFIX CONDA_DEFAULT_ENV CONDA_SHLVL MAMBA_EXE MAMBA_ROOT_PREFIX")

// inspector reads a shell script, without running any of it, to find what the script needs of a site.
type inspector struct {
	*batch
	file *draft.File
	// offset is added to the parser's line numbers, when the file is parsed one line at a time.
	offset int
	// values has the variables that the script has set so far. A part that cannot be known is the constant unknown.
	values map[string]string
	// defined has the names of the script's functions.
	defined map[string]bool
	// followed has the paths of the other scripts that have been inspected.
	followed map[string]bool
	// conditionDepth counts the conditions around the present command. Above 0, the command may not run.
	conditionDepth int
	// changedFolder says that the script has changed its folder, so relative paths cannot be followed.
	changedFolder bool
	// ownModules says that the script has added modulefiles with `module use`, which sites do not advertise.
	ownModules bool
	// ownPython says that the script has made a virtual environment itself, which it can do at any site.
	ownPython bool
	// loadsModules says that the script has loaded a module, which may provide any later command.
	loadsModules bool
	// seen has the reasons to stay at home that the job already has, so that each is given once.
	seen map[string]bool
}

// inspect adds to the job what its script needs. For a script in another language than shell, it checks only the
// interpreter.
func inspect(b *batch, file *draft.File, interpreter []string) {
	in := &inspector{
		batch: b, values: map[string]string{}, defined: map[string]bool{}, followed: map[string]bool{}, seen: map[string]bool{},
	}
	for _, name := range homeVariables {
		if value, set := os.LookupEnv(name); set && b.exportAll {
			b.job.HomeEnv = append(b.job.HomeEnv, name+"="+value)
		}
	}
	if len(interpreter) == 0 {
		return
	}
	name := interpreter[0]
	in.path(file.At(1), name, false)
	operand := slices.IndexFunc(interpreter[1:], func(word string) bool { return word[0] != '-' })
	if filepath.Base(name) == "env" && operand >= 0 {
		name = interpreter[operand+1]
		in.program(file.At(1), name)
	}
	if draft.OneOf(filepath.Base(name), "sh bash dash ash ksh mksh zsh csh tcsh") {
		in.read(file, strings.HasSuffix(name, "csh"))
	}
}

func (in *inspector) read(file *draft.File, isCShell bool) {
	defer func(outer *draft.File, offset int) { in.file, in.offset = outer, offset }(in.file, in.offset)
	in.file, in.offset = file, 0
	parser := syntax.NewParser()
	parsed, err := parser.Parse(strings.NewReader(strings.ToValidUTF8(file.Text, "?")), "")
	if err == nil {
		in.walk(parsed)
		return
	}
	if bad, ok := errors.AsType[syntax.ParseError](err); ok && !isCShell {
		in.plan.Warn(file.At(int(bad.Pos.Line())),
			"this does not read as shell (%s), so some of what the script needs may be missed", bad.Text)
	}
	// The file does not parse as a whole, so each line that parses by itself is inspected.
	for i, line := range strings.Split(file.Text, "\n") {
		if parsed, err := parser.Parse(strings.NewReader(line), ""); err == nil {
			in.offset = i
			in.walk(parsed)
		}
	}
}

func (in *inspector) at(node syntax.Node) draft.Place {
	return in.file.At(int(node.Pos().Line()) + in.offset)
}

func (in *inspector) walk(root syntax.Node) { syntax.Walk(root, in.visit) }

// walkConditional walks a part of the script that may not run.
func (in *inspector) walkConditional(root syntax.Node) {
	in.conditionDepth++
	syntax.Walk(root, func(node syntax.Node) bool { return node == root || in.visit(node) })
	in.conditionDepth--
}

// visit inspects one node, and reports whether syntax.Walk should go on into its children.
func (in *inspector) visit(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.IfClause, *syntax.CaseClause:
		in.walkConditional(node)
	case *syntax.FuncDecl:
		if node.Name != nil {
			in.defined[node.Name.Value] = true
		}
		in.walkConditional(node)
	case *syntax.BinaryCmd:
		if node.Op != syntax.OrStmt {
			return true
		}
		in.walkConditional(node)
	case *syntax.WordIter:
		in.values[node.Name.Value] = unknown
		return true
	case *syntax.Assign:
		in.assign(node)
	case *syntax.CallExpr:
		in.call(node)
	case *syntax.Redirect:
		in.word(node.Word, node.Op == syntax.WordHdoc)
		in.word(node.Hdoc, true)
	case *syntax.ArithmExp, *syntax.ArithmCmd:
		syntax.Walk(node, in.operand)
		return true
	case *syntax.Word:
		in.word(node, false)
	default:
		return true
	}
	return false
}

// operand notices a variable in arithmetic, where it needs no $.
func (in *inspector) operand(node syntax.Node) bool {
	word, isWord := node.(*syntax.Word)
	if isWord && syntax.ValidName(word.Lit()) {
		in.variable(in.at(word), word.Lit())
	}
	return !isWord
}

func (in *inspector) assign(node *syntax.Assign) {
	value := unknown
	if node.Value != nil {
		value = in.word(node.Value, false)
	} else if node.Array != nil {
		in.walk(node.Array)
	}
	if node.Name == nil || node.Naked {
		return
	}
	if node.Append || in.conditionDepth > 0 {
		value = unknown
	}
	in.values[node.Name.Value] = value
}

func (in *inspector) call(node *syntax.CallExpr) {
	for _, assign := range node.Assigns {
		in.assign(assign)
	}
	if len(node.Args) == 0 {
		return
	}
	at, words := in.at(node), make([]string, len(node.Args))
	for i, arg := range node.Args {
		words[i] = in.word(arg, i > 0 && draft.OneOf(words[0], textCommands))
	}
	in.command(at, withoutLaunchers(words))
}

// withoutLaunchers removes launchers like srun, and their options, from the front of a command. It stops where it
// cannot tell which word is the program.
func withoutLaunchers(words []string) []string {
	for len(words) > 1 && draft.OneOf(filepath.Base(words[0]), launchers) {
		rest := words[1:]
		for len(rest) > 0 && (strings.HasPrefix(rest[0], "-") || launcherValue().MatchString(rest[0])) {
			rest = rest[1:]
		}
		if len(rest) == 0 {
			break
		}
		words = rest
	}
	return words
}

// command inspects one simple command, whose words have been expanded as far as they are known.
func (in *inspector) command(at draft.Place, words []string) {
	name, args := filepath.Base(words[0]), words[1:]
	first := append(slices.Clone(args), "")[0]
	switch {
	case name == "module" || name == "ml":
		in.module(at, name, args)
	case draft.OneOf(name, "conda mamba micromamba") && draft.OneOf(first, "activate run"),
		draft.OneOf(name, "source .") && first == "activate":
		in.keepAtHome(at, "it uses a conda environment",
			"put the environment in a container and add --image, or load a module that other sites have")
	case draft.OneOf(name, "source .") && strings.HasSuffix(first, "bin/activate") && !in.ownPython, name == "workon":
		in.keepAtHome(at, "it uses a Python environment that cannot be moved", "put the environment in a container and add --image")
	case draft.OneOf(name, "source . sh bash"):
		in.follow(first)
	case name == "cd" || name == "pushd":
		in.changeFolder(at, first)
	case name == "read" || name == "getopts" || name == "setenv":
		for _, arg := range args {
			in.values[arg] = unknown
		}
	case draft.OneOf(name, "sbatch qsub squeue qstat scontrol sacct scancel qdel"):
		in.plan.Warn(at, "%s does not reach Forage's jobs, and other sites do not have it; "+
			"a job can submit others with `forage submit`", name)
	case name == "apptainer" || name == "singularity":
		in.keepAtHome(at, "it starts a container by itself", "run the program directly and add --image")
	case strings.HasPrefix(words[0], "./") && strings.HasSuffix(name, ".sh"):
		in.follow(words[0])
	default:
		in.ownPython = in.ownPython || slices.Contains(words, "venv") || name == "virtualenv"
		in.program(at, words[0])
	}
}

// changeFolder handles a cd. It warns if the script's first cd works only from the home folder, where PBS and Grid
// Engine would start it.
func (in *inspector) changeFolder(at draft.Place, to string) {
	if in.startedAtHome && in.folder.Text == "" && filepath.IsLocal(to) {
		_, notHere := os.Stat(filepath.Join(in.job.SentFolder, to))
		if _, err := os.Stat(filepath.Join(os.Getenv("HOME"), to)); err == nil && notHere != nil {
			in.plan.Warn(at, "the job starts in the submit folder, which has no %s, and not in your home folder; "+
				"submit it from ~/%[1]s, without this cd", to)
		}
	}
	in.startedAtHome = false
	in.changedFolder = in.changedFolder || filepath.Clean(to) != "."
	if to == "" { // a bare cd goes to the home folder
		in.path(at, home, false)
	}
}

// module makes a requirement of each module that the script is sure to load.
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
		case known == "":
			in.plan.Warn(at, "the name of this module is only known once the script runs; "+
				"to require it, add --require '\"NAME\" in modules'")
		case in.conditionDepth > 0:
			in.plan.Warn(at, "the module %s is not required, since this line may not run; to require it, add --require '%s'",
				known, draft.Module(known))
		default:
			in.job.Need(draft.Module(strings.TrimSuffix(strings.TrimSuffix(known, "/default"), "/")))
		}
	}
}

// follow inspects another script that this one runs or sources, if that is in the submit folder.
func (in *inspector) follow(path string) {
	path = draft.Join(filepath.Join(in.job.SentFolder, in.job.WorkDir), path)
	below, inside := draft.Below(in.job.SentFolder, path)
	if !inside || in.followed[path] || len(in.followed) >= maxFollowed {
		return
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	in.followed[path] = true
	if file, err := draft.Open(path); err == nil {
		file.Name = below
		if file.Converted {
			in.plan.Warn(file.At(0), "it was saved on Windows, and a shell will stumble over its line ends; convert it with dos2unix")
		}
		in.read(file, false)
	}
}

// program keeps the job at home if it runs a program that only the submitter's own PATH finds.
func (in *inspector) program(at draft.Place, name string) {
	if !in.exportAll || in.loadsModules || in.defined[name] ||
		strings.ContainsAny(name, "/"+unknown) || draft.OneOf(name, everywhere) {
		return
	}
	found, err := exec.LookPath(name)
	if err != nil || draft.IsSystem(found) {
		return
	}
	for _, variable := range [...]string{"CONDA_PREFIX", "VIRTUAL_ENV"} {
		if prefix := os.Getenv(variable); prefix != "" && strings.HasPrefix(found, prefix+"/") {
			in.keepAtHome(at, name+" comes from your active environment "+prefix,
				"put the environment in a container and add --image, or deactivate it")
			return
		}
	}
	for _, folder := range [...]string{"/usr/local/bin/", "/usr/bin/", "/bin/"} {
		if _, err := os.Stat(folder + name); err == nil {
			return // the system has a program of that name too, so other sites are likely to
		}
	}
	in.keepAtHome(at, "it runs "+found+", from your PATH", "copy that into the submit folder and run it as ./"+name)
}

func (in *inspector) keepAtHome(at draft.Place, why, fix string) {
	if !in.seen[why] {
		in.seen[why], in.job.HomeReasons = true, append(in.job.HomeReasons, draft.HomeReason{At: at, Why: why, Fix: fix})
	}
}
