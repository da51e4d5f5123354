package tomlfile

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"forage/job"
)

type sample struct {
	Name  string       `toml:"name"`
	Wait  job.Duration `toml:"wait"`
	Tries int          `toml:"tries"`
	Site  []struct {
		Cores int `toml:"cores"`
	} `toml:"site"`
}

func (s *sample) Validate() error {
	for i, site := range s.Site {
		if site.Cores < 1 {
			return &KeyError{fmt.Sprintf("site.%d.cores", i+1), "must be 1 or more"}
		}
	}
	return nil
}

const clean = "name = \"é\"\n[[site]]\ncores = 2\n"

func TestFilesAsEditorsSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, text := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), utf16} {
		var s sample
		if err := Decode("f", []byte(text), &s); err != nil || s.Name != "é" || s.Site[0].Cores != 2 {
			t.Errorf("%q gives %+v, %v", text, s, err)
		}
	}
}

func TestFaultsHaveALineAndAFix(t *testing.T) {
	for text, want := range map[string]string{
		clean + "[[site]]\ncores = 0\n": "f:5: site.2.cores must be 1 or more",
		clean + "[[site]]\n":            "f:4: site.2.cores must be 1 or more",
		clean + "coers = 1\n":           "f:4: unknown key site.coers; the keys of [site] are cores",
		"title = 1":                     "f:1: unknown key title; the keys at the top of the file are name, wait, tries, site",
		"[[site]]\ncores = \"2\"":       "f:2: expected a whole number without quotes, not a TOML string",
		" \n":                           "f is empty",
		"name =\u00a0\"x\"":             "f:1: a no-break space",
		"wait = 5":                      `f:1: "5" is not a time`,
		"tries = 5\nwait = 5\n[[site]]\ncores = 5": `f:2: "5" is not a time`,
		"name = 2":                       "f:1: expected a value in double quotes",
		"name = “x”":                     "f:1: curly quotes",
		"name = \"a\"\n\nname = \"b\"\n": "f:3: ",
	} {
		if err := Decode("f", []byte(text), &sample{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: want %q, got %v", text, want, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(clean + "[[site]]\n[a.b]\nc = 1")
	f.Fuzz(func(t *testing.T, text string) {
		if err := Decode("file", []byte(text), &sample{}); err != nil && !strings.HasPrefix(err.Error(), "file") {
			t.Fatalf("the error does not name the file: %v", err)
		}
	})
}
