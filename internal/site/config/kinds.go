package config

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"

	"forage/internal/site/tomlfile"
	"forage/lrms"
)

// kindsComment opens the tables that `forage nodes --detect` writes again.
const kindsComment = `# The kinds of node, which "forage nodes --detect" brings up to date. The sizes are those of one node, and a
# disk of "0B" is not known. To lend less, remove a kind, a host or a partition, or lower a number.
# Workers run only on the hosts, and on new ones that are like them. The partitions are tried in their
# order. max_nodes is the most nodes that one task may use. A max_time of "0s" sets no limit beyond the
# partitions'. Jobs can --require a kind's partition, features, gpu_model and gpu_memory. Nodes of another
# arch than the peer's need a program of their own.
`

const kindsTemplate = `{{range .Kinds -}}
[[batch.kind]]
name = {{text .Name}}
hosts = {{text .Hosts}}
partition = {{text .Partition}}
other_partitions = {{list .OtherPartitions}}
nodes = {{.Nodes}}
cores = {{.Cores}}
memory = {{text .Memory}}
disk = {{text .Disk}}
gpus = {{.GPUs}}
gpu_model = {{text .GPUModel}}
gpu_memory = {{text .GPUMemory}}
features = {{list .Features}}
max_time = {{text .MaxTime}}
max_nodes = {{.MaxNodes}}
options = {{list .Options}}
arch = {{text .Arch}}
program = {{text .Program}}

{{end -}}
[batch.seen]
# What detection has found. A host or partition that is here and in no kind stays out. Those that
# refused workers are tried again by the next detection.
hosts = {{text .Seen.Hosts}}
partitions = {{list .Seen.Partitions}}
refused = {{list .Seen.Refused}}
`

// KindsFile is a config file whose kinds of node are to be replaced.
type KindsFile struct {
	Config
	Text []byte `toml:"-"`
	path string
}

// Validate leaves out the count of the kinds, since replacing them is how an excess is mended.
func (f *KindsFile) Validate() error {
	rest := f.Config
	rest.Batch.Kinds = nil
	return rest.Validate()
}

// OpenForKinds reads a config file.
func OpenForKinds(path string) (*KindsFile, error) {
	f := &KindsFile{Config: *Default(), path: path}
	text, err := os.ReadFile(path)
	if err == nil {
		err = tomlfile.Decode(path, text, f)
	}
	f.Text = text
	return f, err
}

// WithKinds returns the file's text with other kinds. It fails if that would change any other setting.
func (f *KindsFile) WithKinds(kinds []lrms.KindSettings, seen lrms.Seen) ([]byte, error) {
	want := f.Config
	want.Batch.Kinds, want.Batch.Seen = kinds, seen
	tables, err := render(kindsTemplate, &want.Batch)
	if err != nil {
		return nil, err
	}
	text, got := replaceKindTables(f.Text, tables), Default()
	if err := tomlfile.Decode(f.path, text, got); err == nil {
		got.Batch.Kinds, got.Batch.Seen = kinds, seen
	} else if invalid := want.Validate(); invalid != nil {
		return nil, invalid
	}
	if !reflect.DeepEqual(got, &want) {
		return nil, fmt.Errorf("cannot tell the kinds in %s from its other settings; write each as a [[batch.kind]] table, "+
			"and save the file as UTF-8", f.path)
	}
	return text, nil
}

// replaceKindTables puts some tables in the place of a file's kinds. A comment after the last key of a table stays, since it
// belongs to whatever follows.
func replaceKindTables(file, tables []byte) []byte {
	header := regexp.MustCompile(`^\s*\[`)
	ours := regexp.MustCompile(`^\s*\[\[?\s*batch\s*\.\s*(kind|seen)\s*\]`)
	var kept, comments []byte
	place, inOurs := -1, false
	for line := range bytes.Lines(file) {
		switch text := bytes.TrimSpace(line); {
		case ours.Match(line):
			if place < 0 {
				place = len(kept)
			}
			inOurs, comments = true, nil
		case header.Match(line) || !inOurs:
			kept, inOurs, comments = slices.Concat(kept, comments, line), false, nil
		case len(text) == 0 || text[0] == '#':
			comments = append(comments, line...)
		default:
			comments = nil
		}
	}
	kept = append(kept, comments...)
	if place < 0 {
		return slices.Concat(kept, []byte("\n"), tables)
	}
	return slices.Concat(kept[:place], tables, kept[place:])
}
