package script

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"forage/internal/client/jobfile/draft"
)

const (
	// unknown stands for a part of a word that is known only when the script runs.
	unknown = "\x00"
	// submitFolder stands for the task's directory, which need not have the path of the folder that it is a copy of.
	submitFolder = "\x01"
	// maxValueBytes keeps assignments that double a value from filling the memory.
	maxValueBytes = 4096
)

var (
	// provided matches the variables that the site, the shell or the dialect sets. The submitter's values of these
	// are never sent.
	provided = draft.Pattern(`^(SLURM_.*|PBS_.*|SGE_.*|FORAGE_.*|BASH.*|LC_.*|MODULE.*|LMOD_.*|LOADEDMODULES|CONDA_.*|` +
		`JOB_ID|JOB_NAME|NSLOTS|NHOSTS|PATH|LD_LIBRARY_PATH|PYTHONPATH|MANPATH|TMPDIR|TMP|` +
		`USER|LOGNAME|LANG|SHELL|SHLVL|TERM|HOSTNAME|OLDPWD|OMP_NUM_THREADS|CUDA_VISIBLE_DEVICES|IFS|_)$`)
	pathLike = draft.Pattern(`^/[\pL\pN_.][\pL\pN_.@+-]*(/[^\n|;<>^$]*)?$`)
	// flagLike matches a compiler flag with a path attached, like -I/opt/include.
	flagLike = draft.Pattern(`^-[IL]/`)
)

// word notes the paths in a word, and returns the word expanded as far as it is known.
func (in *inspector) word(word *syntax.Word, how use) string {
	if word == nil {
		return ""
	}
	text := in.expandWord(word)
	in.paths(in.at(word), text, how)
	return text
}

func (in *inspector) expandWord(word *syntax.Word) string {
	text := in.expand(word.Parts, false)
	if len(word.Parts) > 0 && isLiteral(word.Parts[0]) {
		text = expandTilde(text)
	}
	if len(text) > maxValueBytes {
		return unknown
	}
	return text
}

func expandTilde(text string) string {
	if strings.HasPrefix(text+"/", "~/") {
		return cmp.Or(os.Getenv("HOME"), unknown) + text[1:]
	}
	return text
}

// paths notes the paths in an expanded word.
func (in *inspector) paths(at draft.Place, text string, how use) {
	if option, _, joined := strings.Cut(text, "="); joined {
		how.label = option
	}
	for part := range strings.SplitSeq(text, "=") {
		if flagLike().MatchString(part) {
			part = part[2:]
		}
		// A list like $PATH:/opt/bin holds several paths, but host:/data and URLs hold none.
		if strings.Contains(part, "://") || strings.Contains(part, ":") && !strings.ContainsAny(part[:1], "/.$"+unknown+submitFolder) {
			continue
		}
		if in.namesContainer && how.Access != draft.Searches && strings.ContainsAny(part, ":,") {
			in.binds(at, part)
			continue
		}
		for i, path := range strings.Split(part, ":") {
			how.isText = how.isText || i > 0 && how.Access != draft.Searches
			in.path(at, path, how)
		}
	}
}

// binds notes the paths in a list like /data:/mnt:ro,/scratch. The container often needs only a part of each.
func (in *inspector) binds(at draft.Place, list string) {
	for bind := range strings.SplitSeq(list, ",") {
		parts := strings.Split(bind, ":")
		in.path(at, parts[0], use{Access: draft.Assigns})
		if len(parts) > 1 && filepath.IsAbs(parts[1]) && parts[1] != parts[0] {
			in.boundAt = append(in.boundAt, filepath.Clean(parts[1]))
		}
	}
}

func isLiteral(part syntax.WordPart) bool {
	_, literal := part.(*syntax.Lit)
	return literal
}

// expand joins the parts of a word, with the values of the variables that are known.
func (in *inspector) expand(parts []syntax.WordPart, quoted bool) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			if quoted {
				text.WriteString(part.Value)
			} else {
				text.WriteString(strings.ReplaceAll(part.Value, `\ `, " "))
			}
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(in.expand(part.Parts, true))
		case *syntax.ParamExp:
			text.WriteString(in.parameter(part))
		default:
			in.walk(part)
			text.WriteString(unknown)
		}
	}
	return text.String()
}

// parameter returns the value of $NAME or ${NAME...}, or unknown.
func (in *inspector) parameter(node *syntax.ParamExp) string {
	if node.Param == nil {
		return unknown
	}
	value := in.variable(in.at(node), node.Param.Value)
	if node.Length || node.Excl || node.Index != nil || node.Slice != nil || node.Repl != nil {
		return unknown
	}
	if node.Exp == nil {
		return value
	}
	if node.Exp.Op != syntax.DefaultUnset && node.Exp.Op != syntax.DefaultUnsetOrNull {
		return unknown
	}
	// In ${NAME:-DEFAULT}, the default counts only if nothing is known to set the variable.
	_, set := in.values[node.Param.Value]
	if set || node.Exp.Word == nil || value != unknown || provided().MatchString(node.Param.Value) {
		return value
	}
	return in.expand(node.Exp.Word.Parts, true)
}

// variable returns a variable's value, or unknown. If the value comes from the submitter's environment, variable also
// decides whether to send it with the job.
func (in *inspector) variable(at draft.Place, name string) string {
	if value, set := in.values[name]; set {
		return value
	}
	if in.isSealed(name) { // a key may begin with a slash, and a path turns up in warnings and requirements
		return unknown
	}
	for _, entry := range slices.Backward(in.job.Env) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	value, set := os.LookupEnv(name)
	switch {
	case name == "HOME":
		return cmp.Or(value, unknown)
	case name == "PBS_O_HOME" || name == "SGE_O_HOME":
		in.job.Env = append(in.job.Env, name+"="+os.Getenv("HOME"))
		return os.Getenv("HOME")
	case draft.OneOf(name, "SLURM_SUBMIT_DIR PBS_O_WORKDIR SGE_O_WORKDIR"):
		return submitFolder
	case name == "PWD":
		return in.cwd
	case name == "USER" || name == "LOGNAME":
		return userName()
	case set && in.exportAll && draft.OneOf(name, "CONDA_PREFIX CONDA_EXE"):
		return value
	case provided().MatchString(name):
		return unknown
	case set && in.isExported(name, value):
		return value
	case !set || !in.exportAll && !filepath.IsAbs(value):
		if in.startup.defines[name] {
			in.needStartup(at)
		}
		return unknown
	case !filepath.IsAbs(value) || ofHost().MatchString(name) || isKey(name, value):
		in.values[name], in.job.Withheld = unknown, append(in.job.Withheld, draft.Mention{At: at, Text: name})
		return unknown
	}
	// The old site's login would set a variable like $SCRATCH, so it is sent.
	in.plan.Warn(at, "the script reads $%s, so your value of it goes with the job", name)
	in.job.Env = append(in.job.Env, name+"="+value)
	return value
}

// isSealed reports whether the job will get a variable as a secret.
func (in *inspector) isSealed(name string) bool {
	return slices.Contains(in.job.Secrets, name) || HoldsTaskSecret(name, os.Getenv(name)) ||
		in.isForLookAlike && slices.ContainsFunc(in.job.Env, func(entry string) bool {
			value, found := strings.CutPrefix(entry, name+"=")
			return found && IsSecret(name, value)
		})
}

// isKey tells a secret that begins with a slash from the path of a file that holds one.
func isKey(name, value string) bool {
	_, err := os.Lstat(value)
	return IsSecret(name, value) && err != nil
}

// known returns a variable's value as the script or the submitter has set it, or "" if that cannot be known.
func (in *inspector) known(name string) string {
	value, set := in.values[name]
	if !set {
		return os.Getenv(name)
	}
	return strings.ReplaceAll(strings.ReplaceAll(value, unknown, ""), submitFolder, in.job.SentFolder)
}
