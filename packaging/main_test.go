package main

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"forage/internal/tests/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }

func TestVersionsSortAsTheirCommitsDo(t *testing.T) {
	dpkg, last := e2e.Need(t, "dpkg"), "0"
	for _, described := range []string{
		"0.0.0-9-gabc", "0.0.0-10-g123", "v1.0.0-rc1", "v1.0.0-rc1-2-gabc", "v1.0.0", "v1.0.0-3-gabc", "1.0.1",
	} {
		version, err := packageVersion(described)
		if err != nil || exec.Command(dpkg, "--compare-versions", last, "lt", version).Run() != nil {
			t.Errorf("%s became %q, which is not after %s: %v", described, version, last, err)
		}
		last = version
	}
	if _, err := packageVersion("latest"); err == nil {
		t.Error("a word passed for a version")
	}
}

func TestManPagesShowTheHelpAsItIsWritten(t *testing.T) {
	r := release{stage: t.TempDir()}
	if err := r.writeManuals(); err != nil {
		t.Fatal(err)
	}
	page := run(t, r.stage, "env", "MANWIDTH=500", "LC_ALL=C", e2e.Need(t, "man"), "--local-file", "man/forage-submit.1.gz")
	for _, want := range []string{"forage submit [flags] ", "--memory=size", "FORAGE_JOB, FORAGE_TASK", "forage(1)"} {
		if !strings.Contains(page, want) {
			t.Errorf("no %q in\n%s", want, page)
		}
	}
}

func TestTheLaboratoryHasManPagesToo(t *testing.T) {
	r := release{stage: t.TempDir()}
	if err := r.writeManuals(); err != nil {
		t.Fatal(err)
	}
	for _, page := range []string{"forage-demo.1.gz", "forage-testnet-sim.1.gz"} {
		if _, err := os.Stat(filepath.Join(r.stage, "man", page)); err != nil {
			t.Error(err)
		}
	}
}

// wanted keeps the builds, which take minutes on an empty cache, out of a plain test run.
func wanted(t *testing.T) {
	e2e.NotShort(t, "builds packages")
	if os.Getenv("FORAGE_TEST_PACKAGES") != "1" {
		e2e.Lacking(t, "set FORAGE_TEST_PACKAGES=1 to build and install packages")
	}
}

func run(t *testing.T, dir string, words ...string) string {
	t.Helper()
	command := exec.Command(words[0], words[1:]...)
	command.Dir, command.Env = dir, e2e.PlainEnv()
	said, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", words, err, said)
	}
	return string(said)
}

// onScratchSystem runs a script of testdata where /etc, /usr and /var forget every change.
func onScratchSystem(t *testing.T, name string, env ...string) {
	e2e.Need(t, "sudo")
	var script string
	for _, part := range []string{"system.sh", name} {
		text, err := os.ReadFile(filepath.Join("testdata", part))
		if err != nil {
			t.Fatal(err)
		}
		script += string(text)
	}
	t.Log(e2e.Isolated(t, e2e.Dir(t), script, env...))
}

func TestPackagesInstallRunAndUpgrade(t *testing.T) {
	wanted(t)
	for _, program := range []string{"dpkg", "rpm", "man", "systemd-analyze"} {
		e2e.Need(t, program)
	}
	dist := e2e.Dir(t)
	run(t, "..", "go", "run", "./packaging", "-arch", runtime.GOARCH, "-out", dist, "-version", "1.0.0", "-format", "deb")
	run(t, "..", "go", "run", "./packaging", "-arch", runtime.GOARCH, "-out", dist, "-version", "1.0.1")
	run(t, dist, "sha256sum", "--check", "SHA256SUMS")

	binary, err := elf.Open(filepath.Join(dist, "forage_1.0.1_linux_"+runtime.GOARCH))
	if err != nil {
		t.Fatal(err)
	}
	defer binary.Close()
	if binary.Section(".interp") != nil {
		t.Error("the binary is not static")
	}
	inRPM := run(t, dist, "rpm", "--dbpath", t.TempDir(), "--query", "--list", "--scripts",
		"--package", "forage_1.0.1_"+runtime.GOARCH+".rpm")
	for _, want := range []string{
		"/usr/bin/forage\n", "system/forage.service\n", "system/forage-worker.service\n", "man1/forage-run.1.gz\n",
		"completions/forage\n", "site-functions/_forage\n", "useradd",
	} {
		if !strings.Contains(inRPM, want) {
			t.Errorf("the .rpm lacks %q", want)
		}
	}
	onScratchSystem(t, "deb.sh", "DIST="+dist)
}

func TestBuildFromAClone(t *testing.T) {
	wanted(t)
	dir, origin := e2e.Dir(t), strings.TrimSpace(run(t, ".", "git", "rev-parse", "--show-toplevel"))
	run(t, dir, "git", "clone", "--quiet", "file://"+origin, "forage")
	// The command of docs/admins.md.
	run(t, filepath.Join(dir, "forage"), "env", "CGO_ENABLED=0", "GOFLAGS=-buildvcs=auto",
		"go", "build", "-trimpath", "./cmd/forage")
	onScratchSystem(t, "clone.sh", "CLONE="+filepath.Join(dir, "forage"))
}
