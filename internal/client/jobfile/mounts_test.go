package jobfile

import (
	"os"
	"path/filepath"
	"testing"

	"forage/identity"
	"forage/internal/mount"
	"forage/job"
)

// withHome gives the test a HOME that holds some files, and no other variables of the user's.
func withHome(t *testing.T, files map[string]string) (home string) {
	keepOnly(t, "TMPDIR")
	home, _ = mount.Resolve(t.TempDir())
	t.Setenv("HOME", home)
	for name, text := range files {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o755)
		if err := os.WriteFile(filepath.Join(home, name), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return home
}

func bash(body string, want ...string) reading { return is("#!/bin/bash\n"+body+"\n", want...) }

func TestTheOneCommandThatLetsAScriptTravel(t *testing.T) {
	home := withHome(t, map[string]string{"data/a": "", "data/sub/b": "", "out/.keep": "", "tool/bin/x": "", ".aws/key": ""})
	allow := func(words string) string { return "warn=run `" + words + "` and submit it again$" }
	check(t, map[string]string{
		"fit.py": "# '~/out'\nx = open('" + home + "/data/a')\n",
		"fine.R": "f('/absent', '/usr/bin', '/tmp')",
	},
		bash("cat ~/data/a ~/data/sub/b >~/out/c", "in_place=true", allow("forage mounts add "+home+"/data "+home+"/out:rw")),
		bash("~/tool/bin/x", allow("forage mounts add "+home+"/tool")),
		bash("mkdir ~/new", allow("mkdir "+home+"/new && forage mounts add "+home+"/new:rw")),
		bash("apptainer exec -B ~/data:/mnt:ro,$HOME/out box.sif ls /mnt/a", allow("forage mounts add "+home+"/data "+home+"/out:rw")),
		bash("env --in ~/data --out-dir ~/out", allow("forage mounts add "+home+"/data "+home+"/out:rw")),
		bash("ls ~", "warn=whole home folder"),
		bash("cat ~/.aws/key", "in_place=true", "warn=credentials never leave"),
		bash("env fit.py", "warn=^fit.py:2: ", allow("forage mounts add "+home+"/data")),
		bash("cat fine.R; ./run.sh fine.R; echo ~", "in_place=false", "warn="),
		is("#!/usr/bin/perl\nopen(F, '~/data/a');\n", "in_place=true"),
	)
}

func TestASitesDirectoryIsNeitherSuggestedNorAcceptedAsAMount(t *testing.T) {
	home := withHome(t, map[string]string{
		"site/config.toml": "", "site/" + identity.KeyFile: "", "site/logs/a": "", "tool/config.toml": "",
	})
	check(t, nil,
		bash("cat ~/site/config.toml", "in_place=true", "warn=a site's directory is never served"),
		bash("cat ~/site/logs/a", "in_place=true", "warn=a site's directory is never served"),
		bash("cat ~/tool/config.toml", "warn=forage mounts add "+home+"/tool"),
	)
	for path, isRefused := range map[string]bool{"site": true, "site/logs/a": true, "tool": false, ".": false} {
		if _, _, err := CheckMount(job.Mount{Path: filepath.Join(home, path)}); (err != nil) != isRefused {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestTheEnvironmentsOfAScript(t *testing.T) {
	withHome(t, map[string]string{
		"miniforge3/conda-meta/history": "", "miniforge3/etc/profile.d/conda.sh": "", "miniforge3/bin/conda": "",
		"miniforge3/envs/a/conda-meta/history": "", "miniforge3/envs/a/bin/tool": "", ".conda/envs/b/conda-meta/history": "",
		".local/bin/micromamba": "", "micromamba/envs/c/conda-meta/history": "", ".bashrc": "export KEY=1\nexport DATA=/data\n",
	})
	check(t, nil,
		bash("source ~/.bashrc; conda activate a; tool", "mounts=~/miniforge3|~/miniforge3/envs/a", "warn="),
		bash(". ~/miniforge3/etc/profile.d/conda.sh; conda run -n b true", "mounts=~/miniforge3|~/.conda/envs/b"),
		bash("source activate a", "mounts=~/miniforge3|~/miniforge3/envs/a"),
		bash("~/miniforge3/envs/a/bin/tool", "mounts=~/miniforge3/envs/a", "needs=mounts"),
		bash("~/.local/bin/micromamba activate c", "mounts=~/.local/bin/micromamba|~/micromamba/envs/c"),
		bash("conda activate none", "in_place=true", "warn=none, which was not found"),
		bash("source ~/.bashrc; ls $DATA", "in_place=true", "warn=mounts add .*/.bashrc"),
	)
}
