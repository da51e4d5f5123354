// Package software finds what a site has for jobs to run: its modules, and a runtime for images.
//
// The peer calls Survey once, when it starts. Survey runs the admin's prologue in bash, and asks the module system
// what is then available (modules.go). The Inventory that results becomes attributes, which jobs match against.
package software

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"forage/internal/expr"
	"forage/internal/site/config"
)

// Inventory is what a site offers. Its zero value offers nothing.
type Inventory struct {
	// Prologue makes `module` work, and ends with the admin's own lines.
	Prologue string
	Modules  []string
	// ModuleFolders are those that `module` must be able to read.
	ModuleFolders []string
	Names, Paths  []string
	// Apptainer is the path of the program that runs images, or empty if there is none.
	Apptainer string
}

// Survey finds out what the site offers. If it returns an error, the inventory is still usable, but lacks some or
// all of the modules.
func Survey(ctx context.Context, settings *config.Software) (*Inventory, error) {
	in := &Inventory{Prologue: settings.Prologue, Names: settings.Names}
	for _, path := range settings.Paths {
		in.Paths = append(in.Paths, filepath.Clean(path))
	}
	// A cluster may have Apptainer only on its nodes, so an absolute path is not checked.
	if filepath.IsAbs(settings.Apptainer) {
		in.Apptainer = settings.Apptainer
	} else if found, err := exec.LookPath(settings.Apptainer); err == nil {
		in.Apptainer = found
	}
	if settings.FindModules {
		in.Prologue = findModuleSystem() + in.Prologue
	}
	if strings.TrimSpace(in.Prologue) == "" {
		in.Prologue = ""
		return in, nil
	}
	return in, in.listModules(ctx, settings.Modules)
}

// findModuleSystem returns the lines that load one. It prefers what a login would read, since that
// is where sites set MODULEPATH.
func findModuleSystem() string {
	source := func(file string) string { return "[ ! -r '" + file + "' ] || . '" + file + "'; :\n" }
	for _, file := range []string{
		"/etc/profile.d/z00_lmod.sh", "/etc/profile.d/lmod.sh", "/etc/profile.d/modules.sh",
		filepath.Join("/", os.Getenv("MODULESHOME"), "init/bash"),
		"/usr/share/lmod/lmod/init/profile", "/usr/share/modules/init/bash", "/usr/share/Modules/init/bash",
	} {
		if _, err := os.Stat(file); err == nil && !strings.Contains(file, "'") {
			return source("/etc/profile.d/00-modulepath.sh") + source(file)
		}
	}
	return ""
}

// Attributes returns the inventory as jobs see it. All four names are always there, so that no expression fails
// because one is missing.
func (in *Inventory) Attributes() expr.Attributes {
	return expr.Attributes{
		"modules": expr.List(slices.Clip(in.Modules)), "software": expr.List(slices.Clip(in.Names)),
		"paths": expr.List(slices.Clip(in.Paths)), "apptainer": expr.Bool(in.Apptainer != ""),
	}
}
