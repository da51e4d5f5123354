package audit

import (
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"forage/job"
	"forage/scheduling"
)

type byID struct{}

func (byID) Name(site scheduling.SiteID) string { return string(site) }

func TestATaskThatRunsAsItsOwnerIsLeftOutAndEachEventIsOneLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.log")
	log, err := Open(path, "here", byID{}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	type line struct{ Msg, User, Account, Reason string }
	expect := func(want ...line) {
		t.Helper()
		text, err := os.ReadFile(path)
		var got []line
		for one := range strings.Lines(string(text)) {
			got = append(got, line{})
			err = json.Unmarshal([]byte(one), &got[len(got)-1])
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	guest := scheduling.Loan{Home: "north", Shape: job.Shape{Owner: "ada"}, Task: job.Task{Command: []string{"two\nlines"}}}
	own := scheduling.Loan{Home: "here", Shape: job.Shape{Owner: "bob"}}
	log.Starting(&own, "bob", Place{})
	log.Starting(&guest, "nobody", Place{})
	started := line{Msg: "start", User: "ada@north", Account: "nobody"}
	expect(started)

	stillRunning := guest
	guest.Outcome, own.Outcome = &job.Outcome{Reason: "two\nlines"}, &job.Outcome{}
	log.Stepped(&scheduling.Output{Changes: scheduling.Changes{Loans: []scheduling.Loan{own, stillRunning, guest}}})
	expect(started, line{Msg: "end", User: "ada@north", Reason: "two\nlines"})
}
