package lookalike

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"forage/internal/slurmnames"
	"forage/internal/wholefile"
)

// Install makes a folder of look-alikes below another, and returns it. Each is a script that runs some shell code with its
// name and arguments added. Other code gets another folder, so no call changes the commands of a program that is running.
func Install(below, code string) (folder string, err error) {
	if !filepath.IsAbs(below) || strings.Contains(below, ":") {
		return "", errors.New("the commands need a folder that can be on PATH; set XDG_STATE_HOME to one with no colon in its name")
	}
	sum := sha256.Sum256([]byte(code))
	folder = filepath.Join(below, fmt.Sprintf("%x", sum[:4]), slurmnames.Folder)
	err = os.MkdirAll(folder, 0o700)
	for _, name := range slurmnames.Commands() {
		err = cmp.Or(err, writeScript(filepath.Join(folder, name), "#!/bin/sh\n"+code+" "+name+" \"$@\"\n"))
	}
	if err != nil {
		return "", fmt.Errorf("cannot write the commands: %w; set XDG_STATE_HOME to a folder of your own", err)
	}
	return folder, nil
}

// writeScript never leaves half a script, which another shell may be about to run.
func writeScript(path, text string) error {
	if present, _ := os.ReadFile(path); string(present) == text {
		return nil
	}
	return wholefile.Write(path, []byte(text), 0o755)
}
