package script

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"forage/internal/client/jobfile/draft"
	"forage/internal/mount"
)

// The user's ~/.bashrc often holds keys, so it stays at home unless it is mounted. A script that reads it gets a stand-in,
// which only sets conda up. If the script needs more of the real one than that, it needs the mount.

// startupNames are the files in a HOME that a shell reads as it starts.
var startupNames = []string{".bashrc", ".bash_profile", ".profile"}

// startup is what the user's startup files do for a script.
type startup struct {
	sourced bool
	// paths are those of the files, and defines has the variables and functions that they set.
	paths   []string
	defines map[string]bool
	// changesPath says that they may add programs in a way that the script would not otherwise have.
	changesPath bool
	// activations are the commands with which they activate an environment.
	activations []string
}

func isStartupFile(path string) bool {
	return slices.Contains(startupNames, filepath.Base(path)) && filepath.Dir(path) == filepath.Clean(os.Getenv("HOME"))
}

// readStartup looks at all of the user's startup files, since they read each other.
func (in *inspector) readStartup(at draft.Place) {
	if in.startup.sourced {
		return
	}
	in.startup = startup{sourced: true, defines: map[string]bool{}}
	var activations [][]string
	for _, name := range startupNames {
		file, err := draft.Open(filepath.Join(os.Getenv("HOME"), name))
		if err != nil {
			continue
		}
		in.startup.paths = append(in.startup.paths, file.Name)
		in.job.Environments.LearnFrom(file.Text)
		if parsed, err := syntax.NewParser().Parse(strings.NewReader(strings.ToValidUTF8(file.Text, "?")), ""); err == nil {
			activations = append(activations, in.learnStartup(at, parsed)...)
		}
	}
	in.job.Environments.ActivateAtStartup()
	for _, words := range activations {
		in.conda(at, words[0], words[1:])
		in.startup.activations = append(in.startup.activations, strings.Join(words, " "))
	}
}

// learnStartup notes what one startup file sets, and returns the commands with which it activates environments.
func (in *inspector) learnStartup(at draft.Place, parsed *syntax.File) (activations [][]string) {
	syntax.Walk(parsed, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.FuncDecl:
			if node.Name != nil {
				in.startup.defines[node.Name.Value] = true
			}
			return false
		case *syntax.Assign:
			if node.Name != nil {
				in.startup.defines[node.Name.Value] = true
				in.startup.changesPath = in.startup.changesPath || node.Name.Value == "PATH" && !in.exportAll
			}
		case *syntax.CallExpr:
			var words []string
			for _, arg := range node.Args {
				words = append(words, arg.Lit())
			}
			switch {
			case len(words) < 3:
			case draft.OneOf(words[0], "conda mamba micromamba") && words[1] == "activate" && plainWord().MatchString(words[2]):
				activations = append(activations, words[:3])
			case words[0] == "module" && draft.OneOf(words[1], "load add"):
				in.needStartup(at)
				in.needProgram("module")
				in.loadsModules = true
			}
		}
		return true
	})
	return activations
}

var plainWord = draft.Pattern(`^[\w./+-]+$`)

// needStartup notes that the script cannot do with the stand-in.
func (in *inspector) needStartup(at draft.Place) {
	for _, path := range in.startup.paths {
		in.job.Uses = append(in.job.Uses, draft.Use{At: at, Path: path})
	}
}

// finishStartup gives the job its stand-in, if it reads a startup file.
func (in *inspector) finishStartup() {
	if !in.startup.sourced {
		return
	}
	in.job.StartupFiles = in.startup.paths
	text := in.job.Environments.Startup() + strings.Join(in.startup.activations, "\n")
	if text != "" || in.namesStartup {
		in.job.Startup = "# This stands in for your own file, which has stayed at home.\n" + text + "\n"
	}
	for _, path := range in.startup.paths { // a mount of one may be reached by a link
		if actual, links := mount.Resolve(path); in.job.MountOf(actual) != nil {
			in.job.Symlinks = append(in.job.Symlinks, links...)
		}
	}
}
