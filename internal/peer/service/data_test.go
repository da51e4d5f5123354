package service_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"forage/api"
	"forage/internal/files"
	"forage/internal/peer/peertest"
	"forage/internal/peer/service"
	"forage/job"
)

// stream returns a file with some text, and its CAR stream.
func stream(t *testing.T, text string) (job.File, *bytes.Buffer) {
	t.Helper()
	tree, err := files.ScanBytes(t.Context(), strings.NewReader(text), int64(len(text)))
	car := &bytes.Buffer{}
	if err == nil {
		_, err = tree.WriteTo(car)
	}
	if err != nil {
		t.Fatal(err)
	}
	return job.File{CID: tree.CID(), Size: tree.Size()}, car
}

func put(t *testing.T, s *peertest.Site, c service.Caller, name, text string) string {
	t.Helper()
	file, car := stream(t, text)
	expect(t, "put", failure(s.Data.Put(t.Context(), c, file, name, car)), "")
	return file.CID
}

type sink struct{ bytes.Buffer }

func (*sink) Expect(string, int64) {}

// canRead tries every way to a file's content, and checks that they all agree.
func canRead(t *testing.T, s *peertest.Site, c service.Caller, ref string) bool {
	t.Helper()
	got, reading := &sink{}, simple()
	reading.Inputs = []job.Input{{Path: "in", CID: ref}}
	contentErr := s.Data.Content(t.Context(), c, ref, service.ContentRequest{To: got})
	receipt, submitErr := s.Submissions.Submit(t.Context(), c, reading)
	if submitErr == nil { // An open job would itself be a right to the file.
		expect(t, "cancel", failure(s.Jobs.Cancel(t.Context(), c, string(receipt.ID), "", false)), "")
	}
	data, _ := s.Data.Get(t.Context(), c, ref, false)
	can := got.Len() > 0
	if (contentErr == nil) != can || (submitErr == nil) != can || data.Here != can {
		t.Errorf("%s got %d bytes of %s (%v), a job got %v, and here is %v", c.User(), got.Len(), ref, contentErr, submitErr, data.Here)
	}
	return can
}

func TestKnowingACIDIsNoRightToTheFile(t *testing.T) {
	s, ctx := peertest.New(t), t.Context()
	cid, bob := put(t, s, s.Ada, "genome", "ACGT"), peertest.Bob+"@home"
	if !canRead(t, s, s.Ada, "genome") || canRead(t, s, s.Bob, cid) || canRead(t, s, s.Bob, "genome") {
		t.Fatal("the file is not for its owner alone")
	}
	expect(t, "Bob pins it", failure(s.Data.Pin(ctx, s.Bob, cid, "")), api.CodeForbidden)
	expect(t, "Bob shares it", failure(s.Data.Share(ctx, s.Bob, cid, bob)), api.CodeNoSuchData)
	expect(t, "Bob removes it", failure(s.Data.Remove(ctx, s.Bob, cid, "")), api.CodeNoSuchData)
	expect(t, "an unknown site", failure(s.Data.Share(ctx, s.Ada, "genome", "nowhere")), api.CodeNoSuchSite)
	expect(t, "no share", failure(s.Data.Unshare(ctx, s.Ada, "genome", bob)), api.CodeNoSuchShare)

	expect(t, "share", failure(s.Data.Share(ctx, s.Ada, "genome", bob)), "")
	if err := s.Data.Content(ctx, s.Bob, cid, service.ContentRequest{To: &sink{}}); err != nil {
		t.Errorf("Bob cannot read what is shared with him: %v", err)
	}
	expect(t, "unshare", failure(s.Data.Unshare(ctx, s.Ada, "genome", bob)), "")
	if canRead(t, s, s.Bob, cid) {
		t.Error("the share has outlasted its removal")
	}
}

func TestAForeignTaskReadsOnlyByCIDOrByAnAllowedName(t *testing.T) {
	s := peertest.New(t)
	secret := put(t, s, s.Ada, "secret", "private")
	put(t, s, s.Ada, "genome-1", "ACGT")
	foreign, atHome := s.Task("north", job.Spec{AllowData: []string{"genome-*"}}), s.Task(s.ID, job.Spec{})
	if !canRead(t, s, foreign, "genome-1") || !canRead(t, s, foreign, secret) || !canRead(t, s, atHome, "secret") {
		t.Error("a task cannot read what it was allowed")
	}
	if canRead(t, s, foreign, "secret") {
		t.Error("a foreign task can read by a name that it has guessed")
	}
}

// readerFunc runs a function when it is first read.
type readerFunc func()

func (f readerFunc) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func TestASlowUploadDoesNotMoveANameThatWasMadeMeanwhile(t *testing.T) {
	s := peertest.New(t)
	file, car := stream(t, "the lender's")
	var hers string
	slow := io.MultiReader(readerFunc(func() { hers = put(t, s, s.Ada, "results", "Ada's own") }), car)
	expect(t, "put", failure(s.Data.Put(t.Context(), s.Task("north", job.Spec{}), file, "results", slow)), api.CodeNotForTasks)
	if data, err := s.Data.Get(t.Context(), s.Ada, "results", false); err != nil || data.CID != hers {
		t.Errorf("the name stands for %+v, %v", data, err)
	}
}

func TestAnUploadMustBeWhatItsCIDSays(t *testing.T) {
	s := peertest.New(t)
	secret := put(t, s, s.Ada, "secret", "private")
	_, other := stream(t, "something else")
	expect(t, "upload", s.Data.Upload(t.Context(), s.Bob, secret, other), api.CodeBadUpload)
	if canRead(t, s, s.Bob, secret) {
		t.Error("a false upload gave a right to the file")
	}
}
