package config

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"forage/internal/site/tomlfile"
	"forage/job"
)

// Software is what the site offers jobs to run.
type Software struct {
	FindModules    bool     `toml:"find_modules"`
	Prologue       string   `toml:"prologue"`
	Modules        []string `toml:"modules"`
	Names          []string `toml:"names"`
	Paths          []string `toml:"paths"`
	OfferSystem    []string `toml:"offer_system"`
	Apptainer      string   `toml:"apptainer"`
	JoinedMachines bool     `toml:"joined_machines"`
}

const softwareTemplate = `# The software that jobs can count on here. Other sites see it as the attributes modules, software,
# paths and apptainer.
[software]
# Load Environment Modules or Lmod, if this machine has one, before the prologue.
find_modules = {{.Software.FindModules}}
# Lines of bash that run before each batch script, inside its task, like "module use
# /software/modules".
prologue = {{text .Software.Prologue}}
# Which modules to advertise to other sites, like ["gcc", "python/3.*"]. They are chosen from those
# that are available after the prologue.
modules = {{list .Software.Modules}}
# Names for other software, like ["blast", "matlab"]. A job asks with --require '"blast" in software'.
names = {{list .Software.Names}}
# Folders that are the same on all nodes, like ["/software", "/data/genomes"]. Every task may read them,
# and a script that names a file in one can run here.
paths = {{list .Software.Paths}}
# What this site's own users' tasks may take along to other sites, like ["/usr", "/software"]. With "/usr",
# a script runs there in this operating system. Lenders can read all in it that every account here can, so
# list nothing whose licence forbids that.
offer_system = {{list .Software.OfferSystem}}
# The program that runs images: a name to find on PATH, or a path. With "" the site runs none.
apptainer = {{text .Software.Apptainer}}
# Whether the machines that were added with "forage worker" have this software too.
joined_machines = {{.Software.JoinedMachines}}

`

func defaultSoftware() Software {
	return Software{FindModules: true, Modules: []string{"*"}, Apptainer: "apptainer"}
}

func (s *Software) validate(rules *tomlfile.Rules) {
	const maxNames, maxPaths, maxOffered, maxText, maxPrologue = 500, 100, 50, 200, 16 << 10
	notPlain := func(text string) bool {
		return text == "" || len(text) > maxText || strings.ContainsFunc(text, unicode.IsControl)
	}
	notFolder := func(text string) bool { return notPlain(text) || !filepath.IsAbs(text) || filepath.Clean(text) == "/" }
	notPattern := func(text string) bool {
		_, err := path.Match(text, "")
		return err != nil
	}
	rules.Need(len(s.Prologue) <= maxPrologue && !strings.ContainsRune(s.Prologue, 0), "software.prologue",
		`is too long; put it in a file, and write ". /path/to/file"`)
	rules.Need(!slices.ContainsFunc(s.Modules, notPattern), "software.modules",
		`must hold only patterns, like "gcc" or "python/3.*"`)
	rules.Need(len(s.Names) <= maxNames && !slices.ContainsFunc(s.Names, notPlain), "software.names",
		"must hold at most %d names of 1 to %d bytes", maxNames, maxText)
	rules.Need(!slices.ContainsFunc(s.Paths, notFolder), "software.paths", `must hold only absolute paths below /, like "/software"`)
	rules.Need(len(s.Paths) <= maxPaths, "software.paths", "must hold at most %d paths; name a folder above them", maxPaths)
	notMountable := func(text string) bool { return notPlain(text) || job.CheckMountPath(text) != nil }
	rules.Need(len(s.OfferSystem) <= maxOffered && !slices.ContainsFunc(s.OfferSystem, notMountable), "software.offer_system",
		`must hold at most %d absolute paths below / with no / at the end, like "/usr"`, maxOffered)
	rules.Need(!strings.Contains(s.Apptainer, "/") || filepath.IsAbs(s.Apptainer), "software.apptainer",
		"must be a bare name or an absolute path")
}
