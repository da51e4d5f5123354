package userfiles

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

func TestScansThatTakeLongAreShownAsOne(t *testing.T) {
	var shown []string
	in := Inputs{Meter: func(what string, bytes int64) Progress {
		shown = append(shown, fmt.Sprint(what, " of ", bytes))
		return Progress{func(done int64) { shown = append(shown, fmt.Sprint(done)) }, func() { shown = append(shown, "end") }}
	}}
	paths := []string{t.TempDir() + "/a", t.TempDir() + "/b"}
	end, err := func() {}, errors.Join(os.WriteFile(paths[0], []byte("abc"), 0o644), os.WriteFile(paths[1], []byte("de"), 0o644))
	if err == nil {
		end, err = in.Expect(t.Context(), paths)
	}
	if err != nil {
		t.Fatal(err)
	}
	in.reading.began = time.Now().Add(-quietFor)
	for _, path := range paths {
		if _, err := in.Scan(t.Context(), path); err != nil {
			t.Fatal(err)
		}
	}
	end()
	if want := []string{"reading 2 inputs of 5", "3", "5", "end"}; !slices.Equal(shown, want) {
		t.Errorf("showed %q, want %q", shown, want)
	}
}
