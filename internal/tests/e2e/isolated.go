package e2e

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
)

// prelude ends a script at its first failure, and gives it `await COMMAND...`, which repeats a
// command until it succeeds.
const prelude = `set -eEo pipefail
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
ip link set lo up
await() {
	for _ in $(seq 1200); do "$@" >/dev/null 2>&1 && return; sleep 0.1; done
	"$@"
}
`

// Isolated runs a bash script as root in new network, mount and process namespaces, so that nothing that the script
// starts or mounts outlasts it. It returns all that the script has printed.
func Isolated(tb testing.TB, dir, script string, env ...string) string {
	tb.Helper()
	Need(tb, "ip")
	unshare := []string{"--mount", "--net", "--pid", "--mount-proc", "--kill-child"}
	if said, err := exec.Command(Need(tb, "unshare"), append(unshare, "true")...).CombinedOutput(); err != nil {
		Lacking(tb, "namespaces need root: "+string(said))
	}
	ctx, cancel := context.WithTimeout(tb.Context(), 10*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "unshare", append(unshare, "bash", "-c", prelude+script)...)
	shell.Dir, shell.Env = dir, append(PlainEnv(), env...)
	said, err := shell.CombinedOutput()
	if err != nil {
		tb.Fatalf("%v\n%s", err, said)
	}
	return string(said)
}

// PlainEnv returns the environment without the variables that steer forage, or that make a build differ from a
// user's.
func PlainEnv() (env []string) {
	steering := regexp.MustCompile(`^(FORAGE_\w+|XDG_STATE_HOME|GOFLAGS)=`)
	for _, pair := range os.Environ() {
		if !steering.MatchString(pair) {
			env = append(env, pair)
		}
	}
	if strings.Contains(os.Getenv("GOFLAGS"), "-trimpath") { // Without it, everything would be compiled again.
		env = append(env, "GOFLAGS=-trimpath")
	}
	return env
}
