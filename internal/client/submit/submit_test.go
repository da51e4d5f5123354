package submit

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"forage/api"
	"forage/internal/client/console"
	"forage/job"
)

var jobFiles = map[string]string{
	"job.toml": "name = \"from-file\"\ncommand = [\"true\"]\ncores = 2\ntime = \"1h\"\noutputs = [\"a\"]\n",
	"flow.toml": "name = \"flow\"\n[[step]]\nname = \"one\"\ncommand = [\"true\"]\n" +
		"[[step]]\nname = \"two\"\ncommand = [\"true\"]\nafter = [\"one\"]\n",
	"mpi.sh": "#!/bin/sh\n#SBATCH --ntasks=4\n#SBATCH --cpus-per-task=2\ntrue\n",
	"fit.py": "print(1)\n",
}

// submitted does what `forage submit` does with a command line, in a folder that holds jobFiles.
func submitted(t *testing.T, line string) (submission *api.Submission, warnings []string, err error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range jobFiles {
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags := Register(set)
	flags.RegisterBatch()
	flags.Builder.HomeSees = func(string) bool { return true }
	flags.Builder.Sites = func() ([]api.Site, error) { return nil, api.ErrUnreachable }
	if err := set.Parse(strings.Fields(line)); err != nil {
		t.Fatal(err)
	}
	plan, err := flags.Read(set.Args(), set.ArgsLenAtDash())
	if err != nil {
		return nil, nil, err
	}
	submission, err = flags.Build(t.Context(), plan)
	return submission, plan.Warnings, err
}

func accepted(t *testing.T, line string) *api.Submission {
	t.Helper()
	submission, _, err := submitted(t, line)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return submission
}

func TestFlagsOverrideOnlyWhatTheyName(t *testing.T) {
	got := accepted(t, "--cores 8 --output b job.toml")
	if got.Cores != 8 || got.Name != "from-file" || got.Time != time.Hour || !slices.Equal(got.Outputs, []string{"a", "b"}) {
		t.Errorf("got %+v", got.Spec)
	}
}

func TestAWorkflowGetsTheNameAndEachStepTheNeeds(t *testing.T) {
	got := accepted(t, "--name mine --cores 3 flow.toml")
	if got.Name != "mine" || len(got.Steps) != 2 {
		t.Fatalf("got %+v", got)
	}
	for i, name := range []string{"one", "two"} {
		if step := got.Steps[i]; step.Name != name || step.Cores != 3 {
			t.Errorf("step %s became %+v", name, step.Spec)
		}
	}
}

func TestAScriptsRanksAndCoresFollowTheFlags(t *testing.T) {
	for flags, want := range map[string]struct{ ranks, cores int }{
		"":           {4, 8},
		"--ntasks 6": {6, 12},
		"--nodes 2":  {4, 4},
		"--cores 2":  {2, 2},
	} {
		if got := accepted(t, flags+" mpi.sh"); got.NTasks != want.ranks || got.Cores != want.cores {
			t.Errorf("with %q: %d ranks and %d cores, want %+v", flags, got.NTasks, got.Cores, want)
		}
	}
}

func TestACommandTakesAnAddressAndVariables(t *testing.T) {
	t.Setenv("COLOUR", "green")
	got := accepted(t, "--notify ada@example.org --env COLOUR --env SIZE=3 -- echo x@y")
	if *got.Notify != (job.Notify{Email: "ada@example.org"}) || !slices.Equal(got.Command, []string{"echo", "x@y"}) ||
		!slices.Equal(got.Env, []string{"COLOUR=green", "SIZE=3"}) {
		t.Errorf("got %+v, which notifies %+v", got.Spec, got.Notify)
	}
}

func TestContradictionsAreWrongUsage(t *testing.T) {
	for line, want := range map[string]string{
		"--array 1-3 --table t.csv -- true": "keep one",
		"--array 1-3 flow.toml":             "lists its own jobs",
		"--checkpoint= -- true":             "--checkpoint is empty",
		"--checkpoint-every 1m -- true":     "has no checkpoint",
		"--env FORAGE_NOT_SET -- true":      "not in your environment",
		"--in-place --to out job.toml":      "keep one",
		"job.toml extra":                    "only a script takes arguments",
		"sh":                                "put -- before the command",
	} {
		_, _, err := submitted(t, line)
		if _, wrong := errors.AsType[console.UsageError](err); !wrong || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want wrong usage with %q", line, err, want)
		}
	}
}

func TestAScriptThatIsNotSentAlongGetsAWarning(t *testing.T) {
	for line, want := range map[string]string{
		"-- python3 fit.py":                "the task will not have fit.py; add --input fit.py",
		"--input fit.py -- python3 fit.py": "",
	} {
		if _, warnings, err := submitted(t, line); err != nil || strings.Join(warnings, "\n") != want {
			t.Errorf("%s: got %q and %v, want %q", line, warnings, err, want)
		}
	}
}
