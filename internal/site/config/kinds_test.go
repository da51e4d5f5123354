package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"forage/job"
	"forage/lrms"
)

const (
	beforeKinds = "driver = 'slurm' # ours\n[workers]\nlisten = '127.0.0.1:9'\n[batch]\ntag = 't'\n# The kinds:\n"
	oldKind     = "[[batch.kind]]\nname = 'old%d'\n# gone with its table\nnodes = 1\ncores = 1\nmemory = '1G'\n"
	afterKinds  = "\n# Who may run:\n[lending]\ndefault = 'deny'\n"
)

func withNewKind(t testing.TB, text string) (string, error) {
	path := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := OpenForKinds(path)
	if err != nil {
		return "", err
	}
	kinds := []lrms.KindSettings{{Name: "new", Hosts: "c[1-2]", Nodes: 2, Cores: 4, Memory: job.Size{Bytes: 1 << 30}}}
	replaced, err := file.WithKinds(kinds, lrms.Seen{Hosts: "c[1-2]"})
	return string(replaced), err
}

func TestReplacingTheKindsLeavesTheRestOfTheFile(t *testing.T) {
	var tooMany string
	for i := range lrms.MaxKinds + 1 {
		tooMany += fmt.Sprintf(oldKind, i)
	}
	for _, old := range []string{fmt.Sprintf(oldKind, 1), tooMany} {
		text, err := withNewKind(t, beforeKinds+old+afterKinds)
		if err != nil || !strings.HasPrefix(text, beforeKinds+"[[batch.kind]]\nname = \"new\"") ||
			!strings.HasSuffix(text, afterKinds) ||
			strings.Contains(text, "old") {
			t.Errorf("%v\n%s", err, text)
		}
		if again, err := withNewKind(t, text); again != text {
			t.Errorf("%v\n%s", err, again)
		}
	}
	path := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(path, []byte(beforeKinds+tooMany), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "65 kinds") {
		t.Errorf("too many kinds gave %v", err)
	}
}

func TestKindsThatAreNoTablesAreNotReplaced(t *testing.T) {
	text, err := withNewKind(t, beforeKinds+"kind = [{name = 'old', nodes = 1, cores = 1, memory = '1G'}]\n")
	if err == nil || !strings.Contains(err.Error(), "[[batch.kind]]") {
		t.Errorf("%v\n%s", err, text)
	}
}

func FuzzReplaceKindTables(f *testing.F) {
	f.Add(beforeKinds + oldKind + afterKinds)
	f.Fuzz(func(t *testing.T, file string) {
		const tables = "[batch.seen]\nhosts = ''\n"
		if replaced := replaceKindTables([]byte(file), []byte(tables)); !strings.Contains(string(replaced), tables) {
			t.Errorf("%q", replaced)
		}
	})
}
