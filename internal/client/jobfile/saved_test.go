package jobfile

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"forage/internal/client/jobfile/draft"
)

const examplesFolder = "../../../examples/jobs"

// examples returns the shipped job files.
func examples(t testing.TB) map[string]string {
	names, _ := filepath.Glob(examplesFolder + "/*.*")
	texts := map[string]string{}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "dagman-count.sub") }) {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		texts[name] = string(text)
	}
	if len(texts) == 0 {
		t.Fatal("there are no examples")
	}
	return texts
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	texts := examples(t)
	t.Chdir(examplesFolder)
	for name, text := range texts {
		plan, clean, err := build(text)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		want, crlf := facts(plan, clean), strings.ReplaceAll(text, "\n", "\r\n")
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
		for how, saved := range map[string]string{
			"CRLF": crlf, "a byte-order mark": "\ufeff" + text, "UTF-16": utf16, "CR": strings.ReplaceAll(text, "\n", "\r"),
			"no last line end": strings.TrimSpace(text), "trailing spaces": strings.ReplaceAll(text, "\n", " \t\n"),
		} {
			plan, submission, err := build(saved)
			if err != nil {
				t.Errorf("%s with %s: %v", name, how, err)
			} else if got := facts(plan, submission); !slices.Equal(got, want) {
				unexpected := slices.DeleteFunc(got, func(fact string) bool { return slices.Contains(want, fact) })
				t.Errorf("%s with %s: %q", name, how, unexpected)
			}
		}
	}
}

// readOrRefuse checks that a reader gives either a job, or an error that begins with a file and line. It stops before
// any input is scanned.
func readOrRefuse(t *testing.T, text, format string) {
	file, err := draft.Decode("job", []byte(text))
	if err != nil || strings.Contains(text, "/dev") || strings.Contains(text, "/proc") {
		return
	}
	plan, _ := draft.NewPlan()
	if err := Read(plan, file, format); err != nil && !beginsWithPlace(err, file) {
		t.Errorf("%q as %s: the error does not begin with a file and one of its lines: %v", text, format, err)
	} else if err == nil && (len(plan.Jobs) == 0 || len(plan.Jobs[0].Command) == 0) {
		t.Errorf("%q as %s: there is neither a job nor an error", text, format)
	}
}

var placePrefix = regexp.MustCompile(`^([^:\n]+)(?::(\d+))?: `)

// beginsWithPlace reports whether an error begins with "FILE: " or "FILE:LINE: ". FILE must be the file that
// was read, or a text file that exists, since a job file can include others. LINE must be one of its lines.
func beginsWithPlace(err error, file *draft.File) bool {
	match := placePrefix.FindStringSubmatch(err.Error())
	if match == nil {
		return false
	}
	if match[1] != file.Name {
		if file, err = draft.Open(match[1]); err != nil {
			return false
		}
	}
	line, _ := strconv.Atoi(match[2])
	return line <= 1+strings.Count(file.Text, "\n")
}

func TestOnlyARealFileAndLineCountAsAPlace(t *testing.T) {
	enter(t, nil)
	file := &draft.File{Name: "job", Text: "one\ntwo"}
	for message, want := range map[string]bool{
		"job: it is empty":       true,
		"job:2: --time: no time": true,
		"run.sh:1: no command":   true,
		"job:3: beyond the end":  false,
		"--time: no time":        false,
		"absent.sub:1: no queue": false,
		"cannot read job: gone":  false,
	} {
		if got := beginsWithPlace(errors.New(message), file); got != want {
			t.Errorf("%q counts as a place: %v, want %v", message, got, want)
		}
	}
}

func TestDamagedFiles(t *testing.T) {
	texts := examples(t)
	t.Chdir(examplesFolder)
	const marks = "\"'$(){}[]=,;:%#\\-0 \n"
	stride := 1
	if testing.Short() {
		stride = 7
	}
	for _, text := range texts {
		plan, _, _ := build(text)
		for i := 0; i < len(text); i += stride {
			readOrRefuse(t, text[:i], plan.Format)
			readOrRefuse(t, text[:i]+string(marks[i%len(marks)])+text[i+1:], plan.Format)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range examples(f) {
		f.Add(text)
	}
	f.Add("executable = s3://lab/x\ninput = https://h/i\noutput = https://h/o\ntransfer_output_files = r, d/\n" +
		"transfer_output_remaps = \"r=s3://lab/r\"\noutput_destination = s3://lab/\n" +
		"on_exit_remove = ExitCode == 0\ngetenv = A*\nqueue 2\n")
	f.Add(`Executable = "x"; InputSandboxBaseURI = "https://h"; InputSandbox = {"x"}; OutputSandbox = {"o"};` +
		`OutputSandboxDestURI = {"s3://lab/o"}; Tags = {"GPU", "2GB"}; Environment = {"A=$B"};`)
	f.Add(`&(executable=$(HOME)/x)(count=2)(file_stage_in=(https://h/a a))(file_stage_out=(b s3://lab/b))(stdout=https://h/o)`)
	f.Add("JOB A {\nexecutable = x\narguments = $(RETRY)\n}\nSCRIPT DEFER 1 2 DEBUG d ALL POST A /bin/true $RETURN\n" +
		"PRE_SKIP A 3\nRETRY A 2 UNLESS-EXIT 4\nENV SET A=1\nSUBDAG EXTERNAL B later.dag\nPARENT A CHILD B\n")
	f.Fuzz(func(t *testing.T, text string) {
		for format := range readers {
			readOrRefuse(t, text, format)
		}
		readOrRefuse(t, text, "")
	})
}
