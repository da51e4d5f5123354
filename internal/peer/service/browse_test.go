package service_test

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"forage/api"
	"forage/internal/files"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/peer/peertest"
	"forage/internal/peer/service"
	"forage/job"
	"forage/scheduling"
)

func TestOutputsAsPlainFilesAreTheOwnersAndAreVerified(t *testing.T) {
	s, ctx, folder := peertest.New(t), t.Context(), t.TempDir()
	for name, content := range map[string]string{"empty": "", "latin-\xe9": "sound bytes"} {
		meshtest.Must(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o644))
	}
	tree, err := files.Scan(ctx, folder)
	meshtest.Must(t, err)
	var stream bytes.Buffer
	_, err = tree.WriteTo(&stream)
	meshtest.Must(t, cmp.Or(err, s.Cache.Put(tree.CID(), bytes.NewReader(stream.Bytes()))))
	id := s.Running("north", job.Spec{Array: job.Array{{First: 0, Last: 1, Step: 1}}}).ID.Job
	s.Commit(&scheduling.Changes{Attempts: []scheduling.Attempt{{
		ID: job.AttemptID{Job: id, Task: 1, Number: 1}, Lender: "north", Phase: job.PhaseEnded, Final: true, TaskEnded: true,
		Outcome: &job.Outcome{Cause: job.CauseJob, Outputs: tree.CID()},
	}}})
	running, ended := service.AttemptName{Job: string(id)}, service.AttemptName{Job: string(id), Task: 1}

	listing, err := s.Tasks.ListOutputs(ctx, s.Ada, ended)
	want := []api.OutputFile{{Number: 1, Path: "empty"}, {Number: 2, Path: "latin-\xe9", Size: 11}}
	if err != nil || !slices.Equal(listing.Files, want) || listing.More {
		t.Errorf("the listing is %+v: %v", listing, err)
	}
	var got strings.Builder
	if err := s.Tasks.OutputFile(ctx, s.Ada, ended, 2, &got); err != nil || got.String() != "sound bytes" {
		t.Errorf("got %q: %v", &got, err)
	}
	expect(t, "another user's listing", failure(s.Tasks.ListOutputs(ctx, s.Bob, ended)), api.CodeForbidden)
	expect(t, "another user's archive", s.Tasks.OutputsZip(ctx, s.Bob, ended, io.Discard), api.CodeForbidden)
	expect(t, "a task that runs", s.Tasks.OutputsZip(ctx, s.Ada, running, io.Discard), api.CodeNoOutputs)
	for _, number := range []int{0, 3} {
		expect(t, "a file that is not listed", s.Tasks.OutputFile(ctx, s.Ada, ended, number, io.Discard), api.CodeNoOutputs)
	}

	cached, err := s.Cache.Open(tree.CID())
	meshtest.Must(t, err)
	defer cached.Close()
	meshtest.Must(t, os.Chmod(cached.Name(), 0o600))
	meshtest.Must(t, os.WriteFile(cached.Name(), bytes.Replace(stream.Bytes(), []byte("sound"), []byte("wrong"), 1), 0o600))
	got.Reset()
	expect(t, "a damaged file", s.Tasks.OutputFile(ctx, s.Ada, ended, 2, &got), api.CodeDataDamaged)
	if got.Len() > 0 {
		t.Errorf("it has sent %q", &got)
	}
}
