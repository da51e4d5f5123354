package script

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"forage/internal/client/jobfile/draft"
	"forage/internal/mount"
	"forage/internal/slurmnames"
	"forage/job"
)

const (
	// textCommands are commands whose arguments are patterns or prose, which may only look like paths.
	textCommands = "echo printf sed awk gawk grep egrep zgrep perl tr cut expr paste"
	// launchers are commands that run the program which follows their options.
	launchers = "srun mpirun mpiexec exec nohup nice time timeout env stdbuf"
	// maxFollowed is the most other scripts that are inspected along with the job's own.
	maxFollowed = 16
)

// launcherValue matches the arguments of a launcher that are counts, times or settings, and so are not its program.
var launcherValue = draft.Pattern(`^([\d.]+[smhd]?|` + unknown + `|\w+=.*)$`)

var containerRuntime = draft.Pattern(`apptainer|singularity`)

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
	// cwd is the script's current folder. It is absolute, or begins with submitFolder, or holds unknown.
	cwd string
	// addedToPath has the folders that the script has put on its PATH, and needsPath says that it needs the submitter's.
	addedToPath []string
	needsPath   bool
	// ownModules says that the script has added modulefiles with `module use`, which sites do not advertise.
	ownModules bool
	// installs says that the script makes an environment or installs programs itself, which it can do at any site.
	installs bool
	// readsUnknown says that it has sourced a file that could not be inspected, which may provide any later command.
	readsUnknown bool
	// readsByLine says that some file is not read as a whole, so what looks like a command may be a keyword or text.
	readsByLine bool
	// namesContainer says that the script has the name of a container runtime anywhere. Then the second path in a word like
	// /data:/mnt is a place in the container, which need not be anything at the home. Those places are in boundAt.
	namesContainer bool
	boundAt        []string
	// startup is what the user's own startup files do, and namesStartup says that the script fails without one.
	startup      startup
	namesStartup bool
	// loadsModules says that the script has loaded a module, which may provide any later command.
	loadsModules bool
	// seen has the reasons to stay at home that the job already has, so that each is given once.
	seen map[string]bool
}

// inspect adds to the job what its script needs.
func inspect(b *batch, file *draft.File, interpreter []string) {
	in := &inspector{
		batch: b, values: map[string]string{}, defined: map[string]bool{}, followed: map[string]bool{}, seen: map[string]bool{},
	}
	j := b.job
	in.cwd, j.Environments.Variable = filepath.Join(submitFolder, j.WorkDir), in.known
	defer func() { j.Environments.Variable = nil }()
	j.Environments.Folder = j.SentFolder
	if b.exportAll {
		j.Environments.AddActive()
	}
	for i, arg := range j.Command[1:] {
		in.values[strconv.Itoa(i+1)] = arg
		in.paths(j.At, arg, reads)
	}
	if len(interpreter) > 0 {
		in.inspectAs(file, interpreter)
	}
	for _, source := range j.Environments.Sources {
		in.path(j.At, source, use{Access: draft.Searches})
	}
	in.finishStartup()
	in.exportVariables()
}

func (in *inspector) inspectAs(file *draft.File, interpreter []string) {
	name, at := interpreter[0], file.At(1)
	in.path(at, name, reads)
	operand := slices.IndexFunc(interpreter[1:], func(word string) bool { return word[0] != '-' })
	if filepath.Base(name) == "env" && operand >= 0 {
		name = interpreter[operand+1]
	}
	if !draft.OneOf(filepath.Base(name), "sh bash dash ash ksh mksh zsh csh tcsh") {
		in.program(at, name)
		in.readCode(file)
		return
	}
	if slices.ContainsFunc(interpreter[1:], loginOption().MatchString) {
		in.readStartup(at)
	}
	in.read(file, strings.HasSuffix(name, "csh"))
}

// loginOption matches the options with which a shell reads the user's startup files.
var loginOption = draft.Pattern(`^(--login|-[a-z]*[li][a-z]*)$`)

func (in *inspector) read(file *draft.File, isCShell bool) {
	defer func(outer *draft.File, offset int) { in.file, in.offset = outer, offset }(in.file, in.offset)
	in.file, in.offset = file, 0
	in.namesContainer = in.namesContainer || containerRuntime().MatchString(file.Text)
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
	in.readsByLine = true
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
		in.word(node.Word, cmp.Or(redirections[node.Op], reads))
		in.word(node.Hdoc, prose)
	case *syntax.BinaryTest:
		in.job.ComparesTimes = in.job.ComparesTimes || node.Op == syntax.TsNewer || node.Op == syntax.TsOlder
		return true
	case *syntax.Subshell, *syntax.CmdSubst:
		defer func(cwd string) { in.cwd = cwd }(in.cwd)
		syntax.Walk(node, func(inner syntax.Node) bool { return inner == node || in.visit(inner) })
	case *syntax.ArithmExp, *syntax.ArithmCmd:
		syntax.Walk(node, in.operand)
		return true
	case *syntax.Word:
		in.word(node, reads)
	default:
		return true
	}
	return false
}

// redirections says how those that do not read use their word.
var redirections = map[syntax.RedirOperator]use{
	syntax.WordHdoc: prose, syntax.RdrOut: writes, syntax.AppOut: writes, syntax.RdrAll: writes, syntax.AppAll: writes,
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
	value, how := unknown, use{Access: draft.Assigns}
	if node.Name != nil {
		how.label = node.Name.Value
	}
	if searchList().MatchString(how.label) {
		how.Access = draft.Searches
	}
	switch {
	case how.label == "PATH" && node.Value != nil:
		value = in.expandWord(node.Value)
		for _, folder := range slices.Backward(filepath.SplitList(value)) {
			if path, _ := in.locate(folder); path != "" { // a program that is found there is noted when it is run
				in.addedToPath = slices.Insert(in.addedToPath, 0, path)
			}
		}
	case node.Value != nil:
		value = in.word(node.Value, how)
	case node.Array != nil:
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
		words[i] = in.expandWord(arg)
	}
	if draft.OneOf(words[0], "source .") && len(words) > 1 {
		if path, _ := in.locate(words[1]); isStartupFile(path) {
			in.namesStartup = true
			in.readStartup(at)
			return
		}
	}
	for i, word := range words {
		how := useOfArgument(words[0], i, len(words))
		if i > 0 && strings.HasPrefix(words[i-1], "-") && !strings.Contains(words[i-1], "=") {
			how.label = words[i-1]
		}
		if !in.namesContainer || !draft.OneOf(how.label, "--pwd --cwd") { // those are places in the container
			in.paths(in.at(node.Args[i]), word, how)
		}
	}
	in.job.ComparesTimes = in.job.ComparesTimes ||
		slices.ContainsFunc(words, func(word string) bool { return draft.OneOf(word, "-nt -ot -newer") })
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
	case draft.OneOf(name, "conda mamba micromamba"):
		in.conda(at, words[0], args)
	case name == "rm" && in.conditionDepth == 0:
		for _, arg := range args {
			if path, _ := in.locate(arg); arg != "" && job.Within(path, in.job.SentFolder) {
				path, _ = mount.Resolve(path)
				in.job.Environments.Remade = append(in.job.Environments.Remade, path)
			}
		}
	case name == "workon":
		in.keepAtHome(at, "it uses workon", "source the environment's bin/activate instead")
	case draft.OneOf(name, "source .") && first != "":
		in.source(at, first, args[1:])
	case draft.OneOf(name, "sh bash"):
		in.follow(first)
	case name == "cd" || name == "pushd":
		in.changeFolder(at, first)
	case name == "read" || name == "getopts" || name == "setenv":
		for _, arg := range args {
			in.values[arg] = unknown
		}
	case name == "sbatch" && in.job.Nodes <= 1:
		in.submits(args)
	case slices.Contains(slurmnames.Commands(), name) && in.job.Nodes <= 1: // the task has look-alikes of these
	case draft.OneOf(name, "qsub qstat qdel"):
		in.plan.Warn(at, "%s does not reach Forage's jobs, and other sites do not have it; "+
			"a job can submit others with `forage submit`", name)
	case name == "apptainer" || name == "singularity":
		in.container(at, args)
	case strings.Contains(words[0], "/") && strings.HasSuffix(name, ".sh"):
		in.follow(words[0])
	default:
		in.program(at, words[0])
		in.followCode(words)
		in.installs = in.installs || name == "virtualenv" || slices.Contains(words, "venv") || slices.Contains(words, "install")
		in.installs = in.installs || draft.OneOf(name, "make tar unzip")
	}
}

// submits handles a call of sbatch. The jobs that a task submits can take along only what the task has, so the scripts among the
// arguments count as its own.
func (in *inspector) submits(args []string) {
	in.job.FolderUse, in.job.NeedsPaths = max(in.job.FolderUse, draft.LiveIfPossible), true
	defer func(cwd string, values map[string]string) { in.cwd, in.values = cwd, values }(in.cwd, maps.Clone(in.values))
	for _, arg := range args {
		if draft.OneOf(filepath.Ext(arg), ".sh .sbatch .slurm .job .bash") {
			in.follow(arg)
		}
	}
}

// follow inspects another script that this one runs or sources, and reports whether it could.
func (in *inspector) follow(name string) bool {
	file, openedBefore := in.openOnce(name)
	if file == nil {
		return openedBefore
	}
	if file.Converted {
		in.plan.Warn(file.At(0), "it was saved on Windows, and a shell will stumble over its line ends; convert it with dos2unix")
	}
	in.read(file, false)
	return true
}

// openOnce returns a file of the user's that the script names, or nil if it cannot or need not be inspected.
func (in *inspector) openOnce(name string) (file *draft.File, openedBefore bool) {
	path, _ := in.locate(name)
	if in.followed[path] || len(in.followed) >= maxFollowed {
		return nil, in.followed[path]
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || draft.IsSystem(path) || mount.CredentialIn(path, false) != "" {
		return nil, false
	}
	in.followed[path] = true
	if file, err = draft.Open(path); err != nil {
		return nil, false
	}
	if below, inside := draft.Below(in.job.SentFolder, path); inside {
		file.Name = below
	}
	return file, false
}

func (in *inspector) keepAtHome(at draft.Place, why, fix string) {
	if !in.seen[why] {
		in.seen[why], in.job.HomeReasons = true, append(in.job.HomeReasons, draft.HomeReason{At: at, Why: why, Fix: fix})
	}
}
