package images

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"forage/internal/client/squashfs"
)

// libraryScript lets programs find the GPU's libraries, which Apptainer mounts in that folder.
const libraryScript = `export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/.singularity.d/libs"` + "\n"

// prepareForApptainer adds the places on which Apptainer mounts things, and the scripts from which it takes variables.
// It knows those by name, and applies the job's own variables after them.
func (t *tree) prepareForApptainer(writer *squashfs.Writer, env []string) error {
	for _, at := range strings.Fields("/dev /proc /sys /tmp /var/tmp /home /root /.singularity.d/libs") {
		if _, err := t.folderAt(at); err != nil {
			return err
		}
	}
	etc, err := t.folderAt("/etc")
	if err != nil {
		return err
	}
	for _, name := range [...]string{"hosts", "resolv.conf"} {
		etc.Children[name] = &squashfs.Node{Mode: 0o644}
	}
	for _, script := range [...]struct{ name, text string }{
		{"10-docker2singularity.sh", variablesScript(env)}, {"99-base.sh", libraryScript},
	} {
		file := &squashfs.Node{Mode: 0o755}
		if err := t.add(addition{path: "/.singularity.d/env/" + script.name, node: file}); err != nil {
			return err
		} else if err := writer.Store(file, strings.NewReader(script.text), int64(len(script.text))); err != nil {
			return err
		}
	}
	return nil
}

var identifier = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_]\w*$`) })

// variablesScript sets an image's variables, except HOME and PWD, which are the task's, and those that no shell can set.
func variablesScript(env []string) string {
	var script strings.Builder
	for _, entry := range env {
		key, value, _ := strings.Cut(entry, "=")
		if identifier().MatchString(key) && !slices.Contains([]string{"HOME", "PWD", "UID", "EUID", "GID"}, key) {
			script.WriteString("export " + key + "='" + strings.ReplaceAll(value, "'", `'"'"'`) + "'\n")
		}
	}
	return script.String()
}
