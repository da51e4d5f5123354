// Packaging builds the static binaries, and a .deb and an .rpm of each. Run it in the checkout:
//
//	go run ./packaging
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// nfpm is run by its version, which keeps its many dependencies out of go.mod.
const nfpm = "github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0"

// release has the settings of one run. The folder root is the checkout, out gets the files, and stage is a temporary folder for
// the man pages and completions.
type release struct {
	version, maintainer string
	arches, formats     string
	root, out, stage    string
}

func main() {
	var r release
	flag.StringVar(&r.version, "version", "", "the version, like 1.2.0 (default: from git's tags)")
	flag.StringVar(&r.maintainer, "maintainer", "Forage <root@localhost>", "whom the packages name as theirs")
	flag.StringVar(&r.arches, "arch", "amd64,arm64", "the architectures")
	flag.StringVar(&r.formats, "format", "deb,rpm", "the kinds of package")
	flag.StringVar(&r.out, "out", "dist", "the folder that gets the files")
	flag.Parse()
	if err := r.make(); err != nil {
		fmt.Fprintln(os.Stderr, "packaging:", err)
		os.Exit(1)
	}
}

func (r *release) make() (err error) {
	if r.root, err = output("go", "list", "-m", "-f", "{{.Dir}}"); err != nil {
		return err
	}
	if r.version, err = chooseVersion(r.version); err != nil {
		return err
	}
	if r.out, err = filepath.Abs(r.out); err != nil {
		return err
	}
	if r.stage, err = os.MkdirTemp("", "forage-packaging-"); err != nil {
		return err
	}
	defer os.RemoveAll(r.stage)
	if err := errors.Join(os.MkdirAll(r.out, 0o755), r.writeManuals()); err != nil {
		return err
	}
	var sums strings.Builder
	for arch := range strings.SplitSeq(r.arches, ",") {
		files, err := r.build(arch)
		if err != nil {
			return err
		}
		for _, path := range files {
			content, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(content), filepath.Base(path))
			fmt.Println(path)
		}
	}
	return os.WriteFile(filepath.Join(r.out, "SHA256SUMS"), []byte(sums.String()), 0o644)
}

func output(program string, args ...string) (string, error) {
	text, err := exec.Command(program, args...).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %s", program, strings.TrimSpace(string(failure.Stderr)))
	}
	return strings.TrimSpace(string(text)), err
}

func chooseVersion(given string) (version string, err error) {
	if given == "" {
		if given, err = output("git", "describe", "--tags", "--match", "v[0-9]*"); err != nil {
			commits, _ := output("git", "rev-list", "--count", "HEAD")
			commit, err := output("git", "rev-parse", "--short", "HEAD")
			if err != nil {
				return "", fmt.Errorf("%w; give -version", err)
			}
			given = "0.0.0-" + commits + "-g" + commit
		}
	}
	return packageVersion(given)
}

// packageVersion rewrites a tag, or what git describes, so that dpkg and rpm sort a candidate before
// its release and later commits after it.
func packageVersion(described string) (string, error) {
	version := regexp.MustCompile(`-(\d+)-(g[0-9a-f]+)$`).ReplaceAllString(strings.TrimPrefix(described, "v"), "+$1.$2")
	version = strings.ReplaceAll(version, "-", "~")
	if !regexp.MustCompile(`^\d[\dA-Za-z.+~]*$`).MatchString(version) {
		return "", fmt.Errorf("%q is not a version; give -version one like 1.2.0", described)
	}
	return version, nil
}

// build makes the binary and the packages for one architecture, and returns their paths.
func (r *release) build(arch string) ([]string, error) {
	binary := filepath.Join(r.out, "forage_"+r.version+"_linux_"+arch)
	platform := []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + arch}
	linkerFlags := "-ldflags=-s -w -X forage/internal/version.release=" + r.version
	if err := r.goCommand(platform, "build", "-trimpath", linkerFlags, "-o", binary, "./cmd/forage"); err != nil {
		return nil, err
	}
	files := []string{binary}
	settings := []string{
		"VERSION=" + r.version, "MAINTAINER=" + r.maintainer, "ARCH=" + arch, "BINARY=" + binary, "STAGE=" + r.stage,
	}
	for _, format := range strings.FieldsFunc(r.formats, func(c rune) bool { return c == ',' }) {
		target := filepath.Join(r.out, "forage_"+r.version+"_"+arch+"."+format)
		args := []string{"run", nfpm, "package", "--config", "packaging/nfpm.yaml", "--packager", format, "--target", target}
		if err := r.goCommand(settings, args...); err != nil {
			return nil, err
		}
		files = append(files, target)
	}
	return files, nil
}

func (r *release) goCommand(env []string, args ...string) error {
	command := exec.Command("go", args...)
	command.Dir, command.Env = r.root, append(os.Environ(), env...)
	if said, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("go %s: %w\n%s", args[0], err, said)
	}
	return nil
}
