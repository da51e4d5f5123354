package mounts

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"forage/api"
	"forage/internal/mount"
	"forage/internal/site/machine"
	"forage/internal/site/software"
	"forage/job"
)

// besideUsr are the folders that make an operating system together with /usr. Mostly they are links into it.
var besideUsr = []string{"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}

// neededOfEtc is what programs need of /etc in order to start. The rest of it is how the site is run, and stays here.
var neededOfEtc = strings.Fields(`ld.so.cache ld.so.conf ld.so.conf.d alternatives *-release debian_version localtime timezone
	profile profile.d bash.bashrc bashrc zsh csh.cshrc csh.login inputrc shells locale.alias locale.conf terminfo
	services protocols mime.types magic ca-certificates crypto-policies fonts papersize
	environment-modules modulefiles lmod python* R perl java* openmpi* matplotlibrc texmf ImageMagick-* OpenCL
	apptainer singularity`)

// neededBelowEtc is the same for folders of which only a part is needed.
var neededBelowEtc = map[string][]string{"ssl": {"certs", "cert.pem", "openssl.cnf"}, "pki": {"ca-trust", "tls", "java"}}

// etcPatterns leave out all else.
var etcPatterns = sync.OnceValue(func() []string {
	patterns := []string{"*"}
	for _, name := range neededOfEtc {
		patterns = append(patterns, "!"+name)
	}
	for _, folder := range [...]string{"ssl", "pki"} {
		patterns = append(patterns, "!"+folder, folder+"/*")
		for _, name := range neededBelowEtc[folder] {
			patterns = append(patterns, "!"+folder+"/"+name)
		}
	}
	return append(patterns, "pki/tls/private")
})

// systemMounts returns the mounts for the paths that an admin has offered, and the links that lead to them.
func systemMounts(offered []string) (mounts []job.Mount, links []job.Symlink) {
	if slices.Contains(offered, "/usr") {
		offered = slices.Concat(offered, besideUsr, []string{"/etc"})
	}
	for _, path := range offered {
		actual, onTheWay := mount.Resolve(path)
		if _, err := os.Stat(actual); err != nil || job.CheckMountPath(actual) != nil {
			continue
		}
		links = append(links, onTheWay...)
		m := job.Mount{Path: actual, Kind: job.SystemMount}
		if actual == "/etc" {
			m.Omit = etcPatterns()
		}
		holds := func(other job.Mount) bool {
			return other.Path == actual || other.Omit == nil && job.Within(actual, other.Path)
		}
		if !slices.ContainsFunc(mounts, holds) {
			mounts = append(mounts, m)
		}
	}
	return mounts, links
}

// System describes what this site offers of its system. It is safe for concurrent use.
type System struct {
	Home      *Home
	Inventory func() *software.Inventory
}

// Offer returns nil if the admin offers nothing.
func (s System) Offer() *job.SystemOffer {
	mounts, links := systemMounts(s.Home.settings.Current().Software.OfferSystem)
	if len(mounts) == 0 {
		return nil
	}
	return &job.SystemOffer{Mounts: mounts, Symlinks: links, Prologue: s.Inventory().Prologue, Condition: s.condition()}
}

// condition holds for the nodes of other sites that can run this site's programs.
func (s System) condition() string {
	return fmt.Sprintf("%s && arch == %q && site != %q", job.HomeSystemsAttribute, runtime.GOARCH, s.Home.siteName(s.Home.self))
}

// instructionSets are those for which sites commonly compile their modules.
var instructionSets = sync.OnceValue(func() (conditions []string) {
	for _, flag := range [...]string{"avx", "avx2", "fma", "avx512f", "sve"} {
		if slices.Contains(machine.Detect().Attributes["cpu_flags"].List, flag) {
			conditions = append(conditions, fmt.Sprintf("%q in cpu_flags", flag))
		}
	}
	return conditions
})

// Describe returns what a submit needs to know of the offer, or nil.
func (s System) Describe() *api.System {
	offer := s.Offer()
	if offer == nil {
		return nil
	}
	described := &api.System{
		Modules:   append([]string{}, s.Inventory().Modules...),
		Condition: strings.Join(append([]string{offer.Condition}, instructionSets()...), " && "),
	}
	for _, m := range offer.Mounts {
		described.Paths = append(described.Paths, m.Path)
	}
	return described
}
