package script

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// This file finds the paths that a script uses outside its submit folder.

// use says how a word uses the paths in it.
type use struct {
	draft.Access
	// isText says that the word is a pattern or prose, so only a path that exists on this machine counts.
	isText bool
	// label is the option or variable whose value the word is.
	label string
}

var (
	reads       = use{}
	writes      = use{Access: draft.Writes}
	prose       = use{isText: true}
	outputLabel = draft.Pattern(`(?i)^-o$|(^|[-_.])out|output|save|dest|result|log_?dir|cache|te?mp_?dir|scratch|work_?dir`)
	// searchList matches the variables whose entries need not exist.
	searchList = draft.Pattern(`^(PATH|(LD_|DYLD_)?(LIBRARY|RUN)_PATH|C(PLUS)?_INCLUDE_PATH|CPATH|MANPATH|INFOPATH|` +
		`PKG_CONFIG_PATH|CMAKE_\w+_PATH|PYTHONPATH|PERL5LIB|R_LIBS\w*|CLASSPATH|JULIA_LOAD_PATH|MATLABPATH)$`)
)

// useOfArgument says how a command uses one of its arguments, which are so many in all.
func useOfArgument(command string, position, count int) use {
	switch name := filepath.Base(command); {
	case position == 0:
		return reads
	case name == "tee" || draft.OneOf(name, "mkdir touch rm rmdir mv") || draft.OneOf(name, "cp rsync ln") && position == count-1:
		return writes
	case name == "cd" || name == "pushd":
		return use{Access: draft.Enters}
	case draft.OneOf(name, textCommands):
		return prose
	}
	return reads
}

// locate returns the absolute path that a text names at this point of the script, or "" if that is unknown. It also reports
// whether the way there starts at the submit folder, wherever that lies.
func (in *inspector) locate(text string) (path string, fromFolder bool) {
	if !filepath.IsAbs(text) && !strings.HasPrefix(text, submitFolder) {
		text = in.cwd + "/" + text
	}
	if strings.Contains(text, unknown) {
		return "", false
	} else if rest, found := strings.CutPrefix(text, submitFolder); found {
		return filepath.Join(in.job.SentFolder, rest), true
	}
	return filepath.Clean(text), false
}

// path notes a text that names something outside the submit folder, or that names the folder by its own path.
func (in *inspector) path(at draft.Place, text string, how use) {
	if cut := strings.IndexAny(text, unknown+"*?[{"); cut >= 0 {
		text = text[:strings.LastIndexByte(text[:cut], '/')+1]
	}
	path, fromFolder := in.locate(text)
	if text == "" || path == "" {
		return
	}
	info, missing := os.Lstat(path)
	_, inside := draft.Below(in.job.SentFolder, path)
	isRelative := !filepath.IsAbs(text) && !strings.HasPrefix(text, submitFolder)
	climbs := strings.HasPrefix(filepath.Clean(text)+"/", "../")
	switch {
	case missing != nil && (how.isText || how.Access == draft.Searches):
	case how.isText && (path == filepath.Clean(os.Getenv("HOME")) || isRelative && !climbs):
	case isRelative && !climbs && missing != nil && how.Access != draft.Writes: // most words are no path at all
	case filepath.IsAbs(text) && !pathLike().MatchString(text), isRelative && strings.HasPrefix(text, "-"):
	case missing == nil && (!inside || strings.Contains(text, "/bin/")) && in.job.Environments.AddHolding(path):
	case inside && fromFolder:
	case slices.ContainsFunc(in.boundAt, func(place string) bool { return job.Within(path, place) }):
	case draft.IsSystem(path):
		if strings.HasPrefix(path, "/usr/local/") && missing == nil {
			in.needProgram(path)
		}
	default:
		found := draft.Use{At: at, Path: path, Access: how.Access, FromFolder: fromFolder}
		found.LooksLikeOutput = outputLabel().MatchString(how.label) ||
			missing == nil && info.IsDir() && outputLabel().MatchString(filepath.Base(path))
		in.job.Uses = append(in.job.Uses, found)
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
	switch {
	case to == "": // a bare cd goes to the home folder
		in.cwd = os.Getenv("HOME")
		in.path(at, in.cwd, use{Access: draft.Enters})
	case to == "-":
		in.cwd = unknown
	case filepath.IsAbs(to) || strings.HasPrefix(to, submitFolder) || strings.HasPrefix(to, unknown):
		in.cwd = to
	case len(in.cwd) < maxValueBytes:
		in.cwd += "/" + to
	default:
		in.cwd = unknown
	}
}
