package script

import (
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
	home    = "$HOME"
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
	// credential matches the names of variables that may hold a secret.
	credential = draft.Pattern(`(?i)TOKEN|SECRET|PASS|KEY|CREDENTIAL|AUTH`)
	// flagLike matches a compiler flag with a path attached, like -I/opt/include.
	flagLike = draft.Pattern(`^-[IL]/`)
)

// word checks the paths in a word, and returns the word expanded as far as it is known. If isText is set, the word is
// a pattern or prose, so only a path that exists on this machine counts.
func (in *inspector) word(word *syntax.Word, isText bool) string {
	if word == nil {
		return ""
	}
	text := in.expand(word.Parts, false)
	if strings.HasPrefix(text, "~") && len(word.Parts) > 0 && isLiteral(word.Parts[0]) && (len(text) == 1 || text[1] == '/') {
		text = home + text[1:]
	}
	if len(text) > maxValueBytes {
		return unknown
	}
	for part := range strings.SplitSeq(text, "=") {
		if flagLike().MatchString(part) {
			part = part[2:]
		}
		// A list like $PATH:/opt/bin holds several paths, but host:/data and URLs hold none.
		if !strings.Contains(part, "://") && (!strings.Contains(part, ":") || strings.ContainsAny(part[:1], "/.$"+unknown)) {
			for path := range strings.SplitSeq(part, ":") {
				in.path(in.at(word), path, isText)
			}
		}
	}
	return text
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
	for _, entry := range slices.Backward(in.job.Env) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	value, set := os.LookupEnv(name)
	switch {
	case name == "HOME":
		return home
	case name == "PBS_O_HOME" || name == "SGE_O_HOME":
		in.values[name], in.job.HomeEnv = home, append(in.job.HomeEnv, name+"="+os.Getenv("HOME"))
		return home
	case draft.OneOf(name, "SLURM_SUBMIT_DIR PBS_O_WORKDIR SGE_O_WORKDIR") || name == "PWD" && !in.changedFolder:
		return "."
	case name == "USER":
		return userName()
	case !set || name == "PWD" || provided().MatchString(name):
		return unknown
	case filepath.IsAbs(value): // the old site's login would set a variable like $SCRATCH, so it is sent
	case !in.exportAll:
		return unknown
	case in.job.Dialect == "" || credential().MatchString(name):
		in.values[name], in.job.Withheld = unknown, append(in.job.Withheld, draft.Mention{At: at, Text: name})
		return unknown
	}
	in.plan.Warn(at, "the script reads $%s, so your value of it goes with the job", name)
	in.job.Env = append(in.job.Env, name+"="+value)
	return value
}

// path checks whether a text names something outside the submit folder. Such a path becomes a requirement, or a
// reason to stay at home.
func (in *inspector) path(at draft.Place, text string, isText bool) {
	if cut := strings.IndexAny(text, unknown+"*?[{"); cut >= 0 {
		text = text[:strings.LastIndexByte(text[:cut], '/')+1]
	}
	clean := filepath.Clean(text)
	whole := draft.Join(filepath.Join(in.job.SentFolder, in.job.WorkDir), strings.Replace(text, home, os.Getenv("HOME"), 1))
	if _, err := os.Lstat(whole); text == "" || isText && (err != nil || text == home) {
		return
	}
	_, inside := draft.Below(in.job.SentFolder, whole)
	switch {
	case text == home || strings.HasPrefix(text, home+"/"):
		in.keepAtHome(at, "it uses "+clean+", in your home folder", "keep what it needs in the submit folder and use a relative path")
	case strings.HasPrefix(clean+"/", "../") && !inside && !in.changedFolder:
		in.keepAtHome(at, "it uses "+clean+", which lies outside the submit folder", "submit from a folder that holds it")
	case pathLike().MatchString(text) && !draft.IsSystem(clean):
		covers := func(path draft.Mention) bool { return strings.HasPrefix(clean+"/", path.Text+"/") }
		if !slices.ContainsFunc(in.job.Paths, covers) {
			in.job.Paths = append(in.job.Paths, draft.Mention{At: at, Text: clean})
		}
	}
}
