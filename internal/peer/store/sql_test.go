package store

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"forage/job"
)

func TestNamedArgumentsAreBoundInAnyOrderAndNoneMayBeMissing(t *testing.T) {
	s, _ := create(t)
	const text = `SELECT :first || :second || :first`
	got, err := query(t.Context(), s, scanOne[string], text, named{{"second", "b"}, {"unused", "x"}, {"first", "a"}})
	if err != nil || !slices.Equal(got, []string{"aba"}) {
		t.Errorf("got %q, %v", got, err)
	}
	_, err = query(t.Context(), s, scanOne[string], text, named{{"first", "a"}})
	if err == nil || !strings.Contains(err.Error(), "no value for :second") {
		t.Errorf("with an argument missing: %v", err)
	}
}

// A statement that relies on the order of a table's columns breaks when a migration adds one.
func TestStatementsNameTheirColumns(t *testing.T) {
	unnamed := regexp.MustCompile(`INTO \w+\s+(VALUES|SELECT)|SELECT \*|\?, \?, \?|\?\d`)
	sources, err := filepath.Glob("*.go")
	must(t, err)
	for _, source := range sources {
		text, err := os.ReadFile(source)
		must(t, err)
		if found := unnamed.Find(text); found != nil && !strings.HasSuffix(source, "_test.go") {
			t.Errorf("%s has %q; name the columns and the parameters", source, found)
		}
	}
}

func TestStatesDoesNotWaitForOtherQueries(t *testing.T) {
	s, _ := create(t)
	must(t, s.Commit(busySite(), time.Now()))
	var listings []*sql.Rows
	defer func() {
		for _, rows := range listings {
			_ = rows.Close()
		}
	}()
	for range sharedReaders {
		rows, err := s.reader.rows(t.Context(), `SELECT id FROM jobs`) //nolint:rowserrcheck // the rows only occupy a connection
		must(t, err)
		listings = append(listings, rows)
	}
	answer := make(chan map[job.ID]job.State, 1)
	go func() {
		states, _ := s.States(t.Context(), []job.ID{"ended", "open", "unknown"})
		answer <- states
	}()
	select {
	case got := <-answer:
		if want := (map[job.ID]job.State{"ended": job.Succeeded, "open": job.Running}); !reflect.DeepEqual(got, want) {
			t.Errorf("the states are %v, want %v", got, want)
		}
	case <-time.After(20 * time.Second):
		t.Error("States waits for the connections that listings share")
	}
}

func TestOnlyQueriesThatMayReadAllOfALargeJobWaitForAnother(t *testing.T) {
	s, _ := create(t)
	large := &Job{}
	large.Bound = 1_000_000
	done, err := s.takeTurnToScan(t.Context(), large)
	must(t, err)
	defer done()
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	for filter, waits := range map[TaskFilter]bool{
		{Order: ByIndex}:                    false,
		{Order: ByIndex, Descending: true}:  false,
		{Order: ByIndex, State: job.Failed}: true,
		{Order: ByIndex, Lender: "north"}:   true,
		{Order: "memory"}:                   true,
	} {
		if _, err := s.Tasks(impatient, large, filter); waits && !errors.Is(err, context.Canceled) || !waits && err != nil {
			t.Errorf("%+v of a large job: %v", filter, err)
		}
		if _, err := s.Tasks(impatient, &Job{}, filter); err != nil {
			t.Errorf("%+v of a small job: %v", filter, err)
		}
	}
}
