package srun

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"forage/internal/task/workerwire"
)

func TestAStepIsFittedToTheTasksCores(t *testing.T) {
	own := share{cores: 8, ranks: 4, threads: 2}
	for line, want := range map[string]string{
		"true": "4 of 2", "-n 8 true": "8 of 1", "-c4 true": "2 of 4", "--mem=1G -K1 -u true -n 1": "4 of 2",
		"-O -n 16 true": "16 of 1",
		"-n 9 true":     "do not fit", "-N 2 true": "only the node", "-n 2": "no command", "--bcast true": "usual options",
	} {
		s, err := parse(strings.Fields(line), own)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(s.ranks, " of ", s.threads)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %q, want %q", line, got, want)
		}
	}
}

func TestParseTime(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"30": 30 * time.Minute, "1:30": 90 * time.Second, "1:30:00": 90 * time.Minute, "2-12": 60 * time.Hour, "UNLIMITED": 0,
	} {
		if got, err := parseTime(text); got != want || err != nil {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "1h", "1:2:3:4", "-1"} {
		if got, err := parseTime(text); err == nil {
			t.Errorf("%q gives %v", text, got)
		}
	}
}

func TestEachCopyGetsItsRankAndTheWholeInput(t *testing.T) {
	t.Setenv("FORAGE_CORES", "2")
	t.Setenv("SLURM_NTASKS", "2")
	t.Setenv(workerwire.SocketVariable, filepath.Join(t.TempDir(), "socket"))
	var printed strings.Builder
	args := []string{"--label", "sh", "-c", `cat; exit $((SLURM_PROCID + 3))`}
	code, err := Run(args, strings.NewReader("input"), &printed, &printed)
	lines := slices.Sorted(strings.Lines(printed.String()))
	if code != 4 || err != nil || !slices.Equal(lines, []string{"0: input\n", "1: input\n"}) {
		t.Errorf("got the code %d, %v and %q", code, err, lines)
	}
}
