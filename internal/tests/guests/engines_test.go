package guests

import (
	"cmp"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"forage/internal/tests/e2e"
)

// The scripts here run programs that were written for Slurm, with the look-alikes of its commands.

// withLookAlikes goes after pairScript. It adds a second lender, and does the only two things that a user has to.
const withLookAlikes = `env RUN_AS=$HOME_PEER
exec forage invite
capture INVITATION
env RUN_AS=$LENDER_PEER
exec forage join $INVITATION --dir $SITES/other --name other --cores 2 --listen 127.0.0.1:0
serve other
online 3
env RUN_AS=daemon
cd home/project
exec forage mounts add .:rw
exec forage slurm-commands
capture COMMANDS
env PEER_ENV='COMMANDS USER WORK LENDER_PEER'
`

// addTools writes three commands for the scripts:
//
//	user COMMAND...   runs a command as the user, with the look-alikes first on PATH
//	evict             waits until some task hangs, and then evicts every task
//	sh -c "$HANG"     hangs, unless there has been an eviction
func (w world) addTools(folder string, env *testscript.Env) error {
	env.Setenv("HANG", `[ -e "$WORK/home/project/evicted" ] || exec sh -c 'sleep 9999; exit 1' "$WORK/hangs"`)
	return cmp.Or(e2e.WriteScript(filepath.Join(folder, "user"), `#!/bin/sh
exec `+strings.Join(w.enter, " ")+` as-user env PATH="$COMMANDS:$PATH" "$@"
`), e2e.WriteScript(filepath.Join(folder, "evict"), `#!/bin/sh -e
timeout 200 sh -c 'until pgrep -f "^sh -c sleep.* $WORK/hangs"; do sleep 0.1; done'
touch "$WORK/home/project/evicted"
export RUN_AS=$LENDER_PEER
for site in lender other; do forage drain --evict --dir "$SITES/$site"; done
timeout 200 sh -c 'while pgrep -f "^sh -c sleep.* $WORK/hangs"; do sleep 0.1; done' >/dev/null
for site in lender other; do forage resume --dir "$SITES/$site"; done
`))
}

func withEngines(pairs ...pair) []pair {
	for i := range pairs {
		pairs[i].before = withLookAlikes
	}
	return pairs
}

func TestLookAlikes(t *testing.T) { atPairs(t, "lookalikes", withEngines(personal, system, noFUSE)...) }

func TestLookAlikesInsideTasks(t *testing.T) { atPairs(t, "nested", withEngines(personal, system)...) }

func TestNextflowsCalls(t *testing.T) { atPairs(t, "nextflow", withEngines(personal)...) }

func TestSnakemake(t *testing.T) {
	e2e.Slow(t)
	e2e.NeedWorld(t, "conda")
	atPairs(t, "snakemake", withEngines(personal)...)
}

func TestPythonsEngines(t *testing.T) {
	e2e.Slow(t)
	e2e.NeedWorld(t, "engines")
	t.Parallel()
	for _, engine := range []string{"submitit", "dask", "parsl"} {
		t.Run(engine, func(t *testing.T) { atPairs(t, engine, withEngines(personal)...) })
	}
}

// TestLargeEngines needs over a gigabyte of software, which `.ci/install-worlds all` adds.
func TestLargeEngines(t *testing.T) {
	e2e.OnRequest(t, "FORAGE_TEST_LARGE_ENGINES")
	t.Parallel()
	for _, engine := range []string{"cromwell", "batchtools"} {
		t.Run(engine, func(t *testing.T) {
			e2e.NeedWorld(t, engine)
			atPairs(t, engine, withEngines(personal)...)
		})
	}
}
