package environs

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"forage/job"

	"go.yaml.in/yaml/v3"
	"mvdan.cc/sh/v3/syntax"
)

// notOfBase lie in the folder of conda's own environment, and are no part of it.
var notOfBase = []string{"envs", "pkgs", "conda-bld"}

// tools is what is known of the user's conda, mamba and micromamba.
type tools struct {
	// base is the folder of the environment that has conda.
	base string
	// mamba is the program mamba or micromamba, and mambaRoot the folder that it keeps its environments in.
	mamba, mambaRoot string
	// usesConda and usesMamba say that the job runs them.
	usesConda, usesMamba bool
	// hooked says that ~/.bashrc sets conda up as `conda init` does, and onPath that it only puts it on the PATH.
	hooked, onPath bool
}

func isBase(root string) bool { return root != "" && exists(root, "etc/profile.d/conda.sh") }

func (s *Set) addConda(root string) {
	if isBase(root) {
		s.conda.base = root
	}
	if job.Within(s.Folder, root) {
		s.addParts(root, "bin", "lib", "libexec", "conda-meta", "ssl", "etc/conda", "etc/profile.d")
	} else if !s.add(root, notOfBase...) {
		return
	}
	s.noteSources(root)
}

// settings are those of ~/.condarc that say where environments are, and which is active in a new shell.
type settings struct {
	Folders          []string `yaml:"envs_dirs"`
	AutoActivate     *bool    `yaml:"auto_activate"`
	AutoActivateBase *bool    `yaml:"auto_activate_base"`
}

func readSettings() (read settings) {
	text, _ := os.ReadFile(inHome(".condarc")) // most users have none
	_ = yaml.Unmarshal(text, &read)            // conda itself reports a fault in it
	return read
}

// activatesBase reports whether conda's hook activates its own environment.
func activatesBase() bool {
	read := readSettings()
	return *cmp.Or(read.AutoActivate, read.AutoActivateBase, new(true))
}

// LearnFrom finds the user's tools in the text of their ~/.bashrc. It adds none of them.
func (s *Set) LearnFrom(startup string) {
	for line := range strings.Lines(expandHome(strings.ReplaceAll(startup, "~/", "$HOME/"))) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n\"'=:;()", r) }) {
			switch root := Holding(word); {
			case !filepath.IsAbs(word):
			case strings.Contains(line, "MAMBA_ROOT_PREFIX="):
				s.conda.mambaRoot = word
			case strings.HasSuffix(word, "mamba") && strings.Contains(word, "bin/") && exists(word):
				s.conda.mamba = word
			case isBase(root):
				s.conda.base = cmp.Or(s.conda.base, root)
				s.conda.hooked = s.conda.hooked || strings.Contains(line, "shell.bash")
				s.conda.onPath = s.conda.onPath || word == root+"/bin"
			}
		}
	}
}

// findBase returns the folder of the user's conda, or "".
func (s *Set) findBase() string {
	onPath, _ := exec.LookPath("conda")
	candidates := []string{s.conda.base, Holding(s.variable("CONDA_EXE")), Holding(onPath)}
	for _, usual := range [...]string{"miniforge3", "miniconda3", "mambaforge", "anaconda3"} {
		candidates = append(candidates, inHome(usual))
	}
	if i := slices.IndexFunc(candidates, isBase); i >= 0 {
		return candidates[i]
	}
	return ""
}

// AddTool adds conda, mamba or micromamba, and reports whether it was found. Its path is empty if that is unknown.
func (s *Set) AddTool(name, path string) bool {
	base := s.findBase()
	if name == "conda" {
		if isBase(Holding(path)) {
			base = Holding(path)
		}
		s.conda.usesConda = base != ""
		return base != "" && s.AddHolding(filepath.Join(base, "conda-meta"))
	}
	if s.conda.usesMamba && filepath.Base(s.conda.mamba) == name { // its hook has made the name a function
		return true
	}
	candidates := []string{
		path, s.variable("MAMBA_EXE"), s.conda.mamba,
		base + "/bin/" + name, inHome(".local/bin/" + name), inHome("bin/" + name),
	}
	i := slices.IndexFunc(candidates, func(one string) bool {
		return filepath.IsAbs(one) && filepath.Base(one) == name && exists(one)
	})
	if i < 0 {
		return false
	}
	s.conda.mamba, s.conda.usesMamba = candidates[i], true
	if !s.AddHolding(candidates[i]) {
		s.add(candidates[i])
	}
	return true
}

// ActivateNamed is Activate for a conda environment's name.
func (s *Set) ActivateNamed(name string) bool {
	base, mambaRoot := s.findBase(), cmp.Or(s.variable("MAMBA_ROOT_PREFIX"), s.conda.mambaRoot)
	if name == "base" || name == "" {
		return s.conda.usesMamba && s.Activate(mambaRoot) || s.Activate(base)
	}
	given := filepath.SplitList(cmp.Or(s.variable("CONDA_ENVS_PATH"), s.variable("CONDA_ENVS_DIRS")))
	var configured []string
	for _, folder := range readSettings().Folders {
		configured = append(configured, expandHome(folder))
	}
	usual := []string{base + "/envs", inHome(".conda/envs")}
	ofMamba := []string{mambaRoot + "/envs", inHome("micromamba/envs"), inHome(".local/share/mamba/envs")}
	if s.conda.usesMamba {
		usual, ofMamba = ofMamba, usual
	}
	// Conda lists every environment that it has made, wherever its settings put them.
	var listed []string
	text, _ := os.ReadFile(inHome(".conda/environments.txt"))
	for line := range strings.Lines(string(text)) {
		listed = append(listed, filepath.Dir(strings.TrimSpace(line)))
	}
	for _, folder := range slices.Concat(given, configured, usual, ofMamba, listed) {
		if !s.Activate(filepath.Join(folder, name)) {
			continue
		}
		if len(given) == 0 && folder != usual[0] { // the settings that lead there stay at home
			s.lookAlsoIn(folder)
		}
		return true
	}
	return false
}

func (s *Set) lookAlsoIn(folder string) {
	const name = "CONDA_ENVS_PATH="
	if i := slices.IndexFunc(s.Env, func(entry string) bool { return strings.HasPrefix(entry, name) }); i >= 0 {
		s.Env[i] += ":" + folder
	} else {
		s.Env = append(s.Env, name+folder)
	}
}

// Startup returns lines of bash that set up the tools which the job uses, as the user's ~/.bashrc does. They are written
// anew, so nothing else of that file leaves the site.
func (s *Set) Startup() string {
	var lines strings.Builder
	quote := func(text string) string {
		quoted, _ := syntax.Quote(text, syntax.LangBash) // a path has no NUL
		return quoted
	}
	if c := &s.conda; c.base != "" && s.Holds(s.resolve(c.base)) {
		lines.WriteString(". " + quote(c.base+"/etc/profile.d/conda.sh") + "\n")
		if c.hooked && activatesBase() {
			lines.WriteString("conda activate base\n")
		} else if c.onPath && !c.hooked {
			lines.WriteString("PATH=" + quote(c.base+"/bin") + ":$PATH\n")
		}
	}
	switch c := &s.conda; {
	case !c.usesMamba:
	case exists(c.base, "etc/profile.d/mamba.sh") && Holding(c.mamba) == c.base && len(glob(c.base, "conda-meta/mamba-1.*")) > 0:
		lines.WriteString(". " + quote(c.base+"/etc/profile.d/mamba.sh") + "\n")
	default:
		if c.mambaRoot != "" {
			lines.WriteString("export MAMBA_ROOT_PREFIX=" + quote(c.mambaRoot) + "\n")
		}
		lines.WriteString(`eval "$(` + quote(c.mamba) + ` shell hook --shell bash)"` + "\n")
	}
	return lines.String()
}

// ActivateAtStartup adds conda's own environment if the user's ~/.bashrc puts its programs on the PATH.
func (s *Set) ActivateAtStartup() {
	if s.conda.onPath && !s.conda.hooked || s.conda.hooked && activatesBase() {
		s.Activate(s.conda.base)
	}
}
