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
	// textCommands take patterns and prose, which may look like paths.
	textCommands = "echo printf sed awk gawk grep egrep zgrep perl tr cut expr paste"
	// everywhere are commands that a site or Forage provides, wherever the submitter's are.
	everywhere = "forage srun mpirun mpiexec module ml time"
	// launchers run the command that follows their options.
	launchers = "srun mpirun mpiexec exec nohup nice time timeout env stdbuf"
	// maxFollowed bounds the other scripts that are read along with the job's.
	maxFollowed = 16
)

// launcherValue matches a launcher's counts and settings, which are not its program.
var launcherValue = draft.Pattern(`^([\d.]+[smhd]?|` + unknown + `|\w+=.*)$`)

// homeVariables go with a job that stays at home, if its batch system would pass them on.
var homeVariables = strings.Fields("PATH LD_LIBRARY_PATH PYTHONPATH PERL5LIB R_LIBS R_LIBS_USER VIRTUAL_ENV " +
	"CONDA_EXE CONDA_PREFIX CONDA_DEFAULT_ENV CONDA_SHLVL MAMBA_EXE MAMBA_ROOT_PREFIX")

// inspector reads a shell script, without running any of it, for what it needs of a site.
type inspector struct {
	*batch
	file *draft.File
	// offset is added to the parser's lines.
	offset int
	// values has the variables that the script has set so far. What cannot be known is the text unknown.
	values   map[string]string
	defined  map[string]bool // functions
	followed map[string]bool
	// doubtful counts the conditions around the present command.
	doubtful int
	// moved says that the script has changed folder; ownModules and ownPython that it has made its own.
	moved, ownModules, ownPython, loads bool
	// seen has the reasons to stay at home that have been given.
	seen map[string]bool
}

func inspect(b *batch, file *draft.File, interpreter []string) {
	in := &inspector{batch: b, values: map[string]string{}, defined: map[string]bool{}, followed: map[string]bool{}, seen: map[string]bool{}}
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
	if i := slices.IndexFunc(interpreter[1:], func(word string) bool { return word[0] != '-' }); filepath.Base(name) == "env" && i >= 0 {
		name = interpreter[i+1]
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
		in.plan.Warn(file.At(int(bad.Pos.Line())), "this does not read as shell (%s), so some of what the script needs may be missed", bad.Text)
	}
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

// perhaps walks what may not run.
func (in *inspector) perhaps(root syntax.Node) {
	in.doubtful++
	syntax.Walk(root, func(node syntax.Node) bool { return node == root || in.visit(node) })
	in.doubtful--
}

func (in *inspector) visit(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.IfClause, *syntax.CaseClause:
		in.perhaps(node)
	case *syntax.FuncDecl:
		if node.Name != nil {
			in.defined[node.Name.Value] = true
		}
		in.perhaps(node)
	case *syntax.BinaryCmd:
		if node.Op != syntax.OrStmt {
			return true
		}
		in.perhaps(node)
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
	if node.Append || in.doubtful > 0 {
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
	in.command(at, launched(words))
}

// launched drops the likes of srun and their options from a command, as far as the program can be told.
func launched(words []string) []string {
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

func (in *inspector) command(at draft.Place, words []string) {
	name, args := filepath.Base(words[0]), words[1:]
	first := append(slices.Clone(args), "")[0]
	switch {
	case name == "module" || name == "ml":
		in.module(at, name, args)
	case draft.OneOf(name, "conda mamba micromamba") && draft.OneOf(first, "activate run"), draft.OneOf(name, "source .") && first == "activate":
		in.tie(at, "it uses a conda environment", "put the environment in a container and add --image, or load a module that other sites have")
	case draft.OneOf(name, "source .") && strings.HasSuffix(first, "bin/activate") && !in.ownPython, name == "workon":
		in.tie(at, "it uses a Python environment that cannot be moved", "put the environment in a container and add --image")
	case draft.OneOf(name, "source . sh bash"):
		in.follow(first)
	case name == "cd" || name == "pushd":
		in.move(at, first)
	case name == "read" || name == "getopts" || name == "setenv":
		for _, arg := range args {
			in.values[arg] = unknown
		}
	case draft.OneOf(name, "sbatch qsub squeue qstat scontrol sacct scancel qdel"):
		in.plan.Warn(at, "%s does not reach Forage's jobs, and other sites do not have it; a job can submit others with `forage submit`", name)
	case name == "apptainer" || name == "singularity":
		in.tie(at, "it starts a container by itself", "run the program directly and add --image")
	case strings.HasPrefix(words[0], "./") && strings.HasSuffix(name, ".sh"):
		in.follow(words[0])
	default:
		in.ownPython = in.ownPython || slices.Contains(words, "venv") || name == "virtualenv"
		in.program(at, words[0])
	}
}

// move notes a change of folder. The first may count on a start in the home folder.
func (in *inspector) move(at draft.Place, to string) {
	if in.startedAtHome && in.folder.Text == "" && filepath.IsLocal(to) {
		_, notHere := os.Stat(filepath.Join(in.job.Along, to))
		if _, err := os.Stat(filepath.Join(os.Getenv("HOME"), to)); err == nil && notHere != nil {
			in.plan.Warn(at, "the job starts in the submit folder, which has no %s, and not in your home folder; submit it from ~/%[1]s, without this cd", to)
		}
	}
	if in.startedAtHome, in.moved = false, in.moved || filepath.Clean(to) != "."; to == "" {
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
		in.tie(at, "it restores your own collection of modules", "load each of them by name")
		return
	case command == "module" || draft.OneOf(names[0], "purge list avail av spider show reset unload rm del save help whatis unuse try-load"):
		return
	}
	in.loads = true
	for _, name := range names {
		known, _, partly := strings.Cut(name, unknown)
		if partly {
			known = known[:max(strings.LastIndexByte(known, '/'), 0)]
		}
		switch {
		case in.ownModules || filepath.IsAbs(name):
		case known == "":
			in.plan.Warn(at, "the name of this module is only known once the script runs; to require it, add --require '\"NAME\" in modules'")
		case in.doubtful > 0:
			in.plan.Warn(at, "the module %s is not required, since this line may not run; to require it, add --require '%s'", known, draft.Module(known))
		default:
			in.job.Need(draft.Module(strings.TrimSuffix(strings.TrimSuffix(known, "/default"), "/")))
		}
	}
}

// follow reads another script of the submit folder, which this one runs.
func (in *inspector) follow(path string) {
	path = draft.Join(filepath.Join(in.job.Along, in.job.WorkDir), path)
	below, inside := draft.Below(in.job.Along, path)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || !inside || in.followed[path] || len(in.followed) >= maxFollowed {
		return
	}
	in.followed[path] = true
	if file, err := draft.Open(path); err == nil {
		if file.Name = below; file.Mended {
			in.plan.Warn(file.At(0), "it was saved on Windows, and a shell will stumble over its line ends; convert it with dos2unix")
		}
		in.read(file, false)
	}
}

// program notices a command that the submitter's PATH finds where other sites do not have it.
func (in *inspector) program(at draft.Place, name string) {
	if !in.exportAll || in.loads || in.defined[name] || strings.ContainsAny(name, "/"+unknown) || draft.OneOf(name, everywhere) {
		return
	}
	found, err := exec.LookPath(name)
	if err != nil || draft.IsSystem(found) {
		return
	}
	for _, variable := range [...]string{"CONDA_PREFIX", "VIRTUAL_ENV"} {
		if prefix := os.Getenv(variable); prefix != "" && strings.HasPrefix(found, prefix+"/") {
			in.tie(at, name+" comes from your active environment "+prefix, "put the environment in a container and add --image, or deactivate it")
			return
		}
	}
	if !slices.ContainsFunc([]string{"/usr/local/bin/", "/usr/bin/", "/bin/"}, func(folder string) bool { _, err := os.Stat(folder + name); return err == nil }) {
		in.tie(at, "it runs "+found+", from your PATH", "copy that into the submit folder and run it as ./"+name)
	}
}

func (in *inspector) tie(at draft.Place, why, fix string) {
	if !in.seen[why] {
		in.seen[why], in.job.Ties = true, append(in.job.Ties, draft.Tie{At: at, Why: why, Fix: fix})
	}
}
