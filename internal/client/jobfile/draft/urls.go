package draft

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"forage/internal/client/remote"
)

// IsURL reports whether a text begins with any scheme and ://.
func IsURL(text string) bool { return remote.IsURL(text) }

// AddURLInput makes the file or folder at a URL an input, at a path of the task's directory. If that is "", the input gets
// the URL's last name. Both may hold placeholders.
func (p *Plan) AddURLInput(j *Job, at Place, url, path string) error {
	if err := remote.CheckScheme(url); err != nil {
		return at.Wrap(err)
	}
	path = cmp.Or(path, remote.LastName(url))
	if path == "" {
		return at.Errorf("%s ends in no name; give the input one, as in --input NAME=URL", remote.Redact(url))
	}
	j.Sends = append(j.Sends, Send{At: at, Source: url, Path: path})
	return nil
}

// addColumnOfURLs adds an input like {url}, which is a URL only once it is filled. Each task's gets its own last name.
func (p *Plan) addColumnOfURLs(j *Job, at Place, source string) error {
	column := "input" + strconv.Itoa(len(j.Sends)+1)
	for slices.Contains(j.Table.Columns, column) {
		column += "_"
	}
	for _, url := range j.ForTasks(source) {
		if !IsURL(url) || remote.LastName(url) == "" {
			return at.Errorf("%s is a URL with a file's name in some rows, but %.200q in another; make them alike",
				source, remote.Redact(url))
		}
	}
	j.AddColumn(column, func(index int) string { return remote.LastName(j.Fill(source, index)) })
	j.Sends = append(j.Sends, Send{At: at, Source: source, Path: "{" + column + "}"})
	return nil
}

// AddURLOutput has one output, at a path of the task's directory, written to a URL in place of the job's folder. If the path
// is "", all outputs are written below the URL. Both may hold placeholders.
func (p *Plan) AddURLOutput(j *Job, at Place, path, url string) error {
	target, err := remote.NewTarget(path, url)
	if err != nil {
		return at.Wrap(err)
	}
	if i := slices.IndexFunc(j.Targets, func(other remote.Target) bool { return other.Path == target.Path }); i >= 0 {
		return at.Errorf("%s would go to both %s and %s; keep one", cmp.Or(target.Path, "the outputs"), j.Targets[i].To, target.To)
	}
	j.Targets = append(j.Targets, target)
	return nil
}

// AddStepsURL is AddURLOutput for a URL that all steps of a workflow share. Each gets a folder of its name there.
func (p *Plan) AddStepsURL(j *Job, at Place, url string) error {
	err := p.AddURLOutput(j, at, "", url)
	if err == nil {
		last := &j.Targets[len(j.Targets)-1]
		last.To = last.To.Below(j.Name)
	}
	return err
}

// varyingURLs returns the parts of the job's targets that may differ between the tasks of an array. A path with an escape is
// not among them, since a placeholder's value would be escaped once more.
func (j *Job) varyingURLs() (texts []*string) {
	for i := range j.Targets {
		texts = append(texts, &j.Targets[i].Path)
		if to := &j.Targets[i].To; len(to.Path) > 1 && !strings.Contains(to.Path, "%") {
			texts = append(texts, &to.Path)
		}
	}
	return texts
}
