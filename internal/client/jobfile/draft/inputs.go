package draft

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"forage/internal/client/remote"
	"forage/job"
)

// Brings reports whether one of the job's inputs may put a file at this path of the task's directory.
func (j *Job) Brings(place string) bool {
	holds := func(path string) bool { return path == "." || path == place || strings.HasPrefix(place, path+"/") }
	return slices.ContainsFunc(j.Sends, func(s Send) bool { return holds(s.Path) }) ||
		slices.ContainsFunc(j.Inputs, func(input job.Input) bool { return holds(input.Path) }) ||
		slices.ContainsFunc(j.Links, func(link Link) bool { return link.Path != "" && holds(link.Path) })
}

// AddInput makes a file or folder an input of the job. A relative source starts from folder. The source may also be a URL, or
// have the form PATH=URL.
func (p *Plan) AddInput(j *Job, at Place, folder, source string) error {
	source = WithoutFileScheme(source)
	switch path, url, isURL := remote.CutURL(source); {
	case source == "":
		return at.Errorf("an input's path is empty; name a file or folder")
	case isURL:
		return p.AddURLInput(j, at, url, path)
	case j.Table != nil && len(j.Table.Rows) == j.Array.Count() && IsURL(j.Fill(source, j.Array.Index(0))):
		return p.addColumnOfURLs(j, at, source)
	}
	if folder != "." {
		source = Join(folder, source)
	}
	j.Sends = append(j.Sends, Send{At: at, Source: source, Path: p.PlaceOf(folder, source)})
	return nil
}

// AddProgram sends a program along if it is given as ./name or ../name. It returns the word by which the task runs
// it.
func (p *Plan) AddProgram(j *Job, at Place, folder, program string) (string, error) {
	if !strings.HasPrefix(program, "./") && !strings.HasPrefix(program, "../") {
		return program, nil
	}
	source := program
	if folder != "." {
		source = Join(folder, program)
	}
	place := p.PlaceOf(folder, source)
	info, err := os.Stat(j.Fill(source, j.Array.Index(0)))
	switch {
	case err != nil && j.Brings(filepath.Join(j.WorkDir, program)):
		return program, nil // the program is not here, but another input will bring it
	case err != nil:
		return "", at.Errorf("cannot send the command %s: %w; check its path, or drop the ./ to run a program that the sites have",
			program, errors.Unwrap(err))
	case info.IsDir() || info.Mode()&0o111 == 0:
		return "", at.Errorf("the command %s is not an executable file; "+
			"run `chmod +x %s`, or name its interpreter and add it with --input", program, source)
	}
	if !filepath.IsLocal(program) || !j.Brings(place) {
		j.Sends = append(j.Sends, Send{At: at, Source: source, Path: place, Program: true})
	}
	return j.Call(place), nil
}

// Call returns the command word that runs the input at this path of the task's directory.
func (j *Job) Call(place string) string {
	if from, err := filepath.Rel(filepath.Clean(j.WorkDir), place); err == nil {
		place = from
	}
	if strings.HasPrefix(place, "../") {
		return place
	}
	return "./" + place
}

// AddPrograms calls AddProgram for the job's program on each platform or, if it has none, for its command's first
// word.
func (p *Plan) AddPrograms(j *Job, at Place, folder string) (err error) {
	if len(j.Programs) == 0 {
		j.Command[0], err = p.AddProgram(j, at, folder, j.Command[0])
	}
	for i, program := range j.Programs {
		if j.Programs[i].Path, err = p.AddProgram(j, at, folder, program.Path); err != nil {
			break
		}
	}
	return err
}

// AddExecutable puts a program at the front of the command. The grid formats do not say where their executable comes
// from, so it may be one of the job's inputs, a local file that is then sent along, or a program of the site.
func (p *Plan) AddExecutable(j *Job, at Place, name string) {
	place := filepath.Join(j.WorkDir, name)
	i := slices.IndexFunc(j.Sends, func(send Send) bool {
		return send.Path == place || !IsSystem(name) && send.Source == filepath.Clean(name)
	})
	info, err := os.Stat(j.Fill(name, j.Array.Index(0)))
	switch {
	case i >= 0:
		j.Sends[i].Program, name = true, j.Call(j.Sends[i].Path)
	case filepath.IsAbs(name):
		j.NeedPath(name)
	case j.Brings(place) && (err == nil || strings.Contains(name, "/")):
		name = j.Call(place)
	case err == nil && !info.IsDir() || strings.Contains(name, "/"):
		place = filepath.Join(j.WorkDir, p.PlaceOf(".", name))
		j.Sends, name = append(j.Sends, Send{At: at, Source: name, Path: place, Program: true}), j.Call(place)
	}
	j.Command = append([]string{name}, j.Command...)
}
