package draft

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"forage/internal/client/remote"
)

// IsOnServer reports whether a name is a URL of any kind but file.
func IsOnServer(name string) bool { return IsURL(name) && !strings.HasPrefix(name, "file:") }

// AsFolder returns a URL that ends in a slash, apart from its query.
func AsFolder(url string) string { return BelowURL(url, "") }

// BelowURL returns the URL of a name in the folder at another.
func BelowURL(folder, name string) string {
	end := len(folder)
	if !strings.HasPrefix(folder, "s3:") { // a key may hold a ?
		end = strings.IndexByte(folder+"?", '?')
	}
	return strings.TrimSuffix(folder[:end], "/") + "/" + name + folder[end:]
}

// StageIn makes a local file or a URL an input, under a name in the folder in which the job starts. If that name is "", the
// input keeps its own. It returns the input's path in the task's directory.
func (p *Plan) StageIn(j *Job, at Place, source, name string) (place string, err error) {
	if IsOnServer(source) {
		name = cmp.Or(name, remote.LastName(source))
		if name != "" {
			place = filepath.Join(j.WorkDir, name)
		}
		return place, p.AddURLInput(j, at, source, place)
	}
	source, err = Local(source)
	if err != nil {
		return "", at.Wrap(err)
	}
	place = filepath.Join(j.WorkDir, cmp.Or(name, filepath.Base(source)))
	j.Sends = append(j.Sends, Send{At: at, Source: filepath.Clean(source), Path: place})
	return place, nil
}

// StageProgram is StageIn for a program. It returns the word by which the task runs it.
func (p *Plan) StageProgram(j *Job, at Place, source string) (string, error) {
	place, err := p.StageIn(j, at, source, "")
	if err != nil {
		return "", err
	}
	j.Sends[len(j.Sends)-1].Program = true
	return j.Call(place), nil
}

// LogToURL has a log written to a URL, and returns its path in the task's directory. Both streams may go to one.
func (p *Plan) LogToURL(j *Job, at Place, url string) (string, error) {
	place := filepath.Join(j.WorkDir, cmp.Or(remote.LastName(url), "log"))
	wanted, _ := remote.NewTarget(place, url)
	if slices.Contains(j.Targets, wanted) {
		return place, nil
	}
	return place, p.AddURLOutput(j, at, place, url)
}

// Reads reports whether one of the job's inputs is at a URL to which another job writes.
func (j *Job) Reads(other *Job) bool {
	return slices.ContainsFunc(j.Sends, func(send Send) bool {
		return slices.ContainsFunc(other.Targets, func(target remote.Target) bool {
			read, _, _ := strings.Cut(remote.Redact(send.Source), "{")
			written, _, _ := strings.Cut(target.To.String(), "{")
			return IsURL(read) && (strings.HasPrefix(read, written) || strings.HasPrefix(written, read))
		})
	})
}
