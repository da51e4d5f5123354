// Package version says which version of Forage this program is. The packaging sets it through the linker. For other
// builds it comes from what the go command recorded about the checkout.
package version

import (
	"cmp"
	"runtime/debug"
	"strings"
)

// release is set by the linker when packages are made.
var release string

// String returns the release's version, or else the one that the go command made from the checkout's tag and commit.
func String() string {
	built := "unknown"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		built = strings.Trim(info.Main.Version, "()")
	}
	return strings.TrimPrefix(cmp.Or(release, built), "v")
}

// Commit returns the commit that the program was built from. It is empty if the go command recorded none.
func Commit() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return setting.Value
			}
		}
	}
	return ""
}
