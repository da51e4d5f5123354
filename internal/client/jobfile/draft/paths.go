package draft

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"forage/internal/client/remote"
)

// Abs makes a path absolute.
func (p *Plan) Abs(path string) string { return Join(p.Folder, path) }

// PlaceOf returns an input's path in the task's directory. A source below folder keeps its relative path, and any
// other keeps only its base name.
func (p *Plan) PlaceOf(folder, source string) string {
	if below, ok := Below(p.Abs(folder), p.Abs(source)); ok {
		return below
	}
	return filepath.Base(p.Abs(source))
}

// Join is filepath.Join, except that an absolute path stays as it is. So does a URL, which can then still be told from a path.
func Join(folder, path string) string {
	if IsURL(path) {
		return path
	} else if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(folder, path)
}

// Below returns path relative to folder, and reports whether it is that folder or is inside it.
func Below(folder, path string) (string, bool) {
	below, err := filepath.Rel(folder, path)
	return below, err == nil && filepath.IsLocal(below)
}

// Stem returns a file's name without its folder and its ending.
func Stem(path string) string {
	name := path[strings.LastIndexByte(path, '/')+1:]
	if dot := strings.LastIndexByte(name, '.'); dot > 0 {
		return name[:dot]
	}
	return name
}

// systemPath matches the folders that every site has, and lets a task use.
var systemPath = Pattern(`^/(usr|bin|sbin|lib|lib32|lib64|etc|proc|sys|dev)(/|$)`)

// IsSystem reports whether an absolute path needs no particular site.
func IsSystem(path string) bool { return systemPath().MatchString(path) }

var scheme = Pattern(`(?i)^([a-z][a-z0-9+.-]*://|(lfn|guid|sb):)`)

// Local returns the path that a name or a file: URL stands for. Any other URL is an error.
func Local(name string) (string, error) {
	if rest, found := strings.CutPrefix(name, "file:"); found {
		if strings.HasPrefix(rest, "//") {
			rest = strings.TrimPrefix(rest[2:], "localhost")
		}
		if path, err := url.PathUnescape(rest); err == nil {
			return path, nil
		}
		return rest, nil
	}
	if scheme().MatchString(name) {
		return "", fmt.Errorf("%s is on a server, from which it cannot be taken here; "+
			"name a local file, or put it in with `forage data put` and add --data", remote.Redact(name))
	}
	return name, nil
}

// WithoutFileScheme returns the path that a file:// URL stands for, and any other text as it is.
func WithoutFileScheme(text string) string {
	if strings.HasPrefix(text, "file://") {
		text, _ = Local(text)
	}
	return text
}

// ImageFrom resolves the name of an image from folder, if there is such a file. It returns any other name as it is.
func ImageFrom(folder, image string) string {
	image = strings.TrimPrefix(image, "file://")
	if _, err := os.Stat(Join(folder, image)); err == nil {
		return Join(folder, image)
	}
	return image
}

// LogName returns a log's path in the task's directory, or "" for no log. A log cannot be outside that directory, so
// such a path is cut to its base name, with a warning.
func (p *Plan) LogName(at Place, folder, path string) string {
	switch place := Join(folder, path); {
	case path == "" || path == os.DevNull:
		return ""
	case filepath.IsLocal(place):
		return place
	}
	p.Warn(at, "%s lies outside the job's folder, so that log comes back as %s", path, filepath.Base(path))
	return filepath.Join(folder, filepath.Base(path))
}
