package identity

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func saved(t *testing.T, site *Credentials) string {
	t.Helper()
	dir := t.TempDir()
	if err := site.Save(dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestSavedCredentialsArePrivateAndNeverReplaced(t *testing.T) {
	site := issue(found("founder"), "member", true)
	dir := saved(t, site)
	if mode := must(os.Stat(filepath.Join(dir, KeyFile))).Mode(); mode != 0o600 {
		t.Errorf("the key's mode is %v", mode)
	}
	for _, again := range []*Credentials{site, found("other")} {
		if err := again.Save(dir); !errors.Is(err, fs.ErrExist) {
			t.Errorf("saving %s over a site: got %v", again.Name, err)
		}
	}
	if got := must(Load(dir)); got.Member != site.Member || got.Federation != site.Federation || !got.Key.Equals(site.Key) {
		t.Errorf("loaded %+v", got.Member)
	}
}

func TestSaveAcceptsAKeySavedBeforeJoining(t *testing.T) {
	site, dir := found("site"), t.TempDir()
	if err := errors.Join(saveKey(filepath.Join(dir, KeyFile), site.Key), site.Save(dir)); err != nil {
		t.Fatal(err)
	}
	must(Load(dir))
}

func TestAFailedSaveLeavesNoKey(t *testing.T) {
	dir := saved(t, found("site"))
	key := filepath.Join(dir, KeyFile)
	if err := os.Remove(key); err != nil {
		t.Fatal(err)
	}
	wantError(t, found("other").Save(dir), "never replaced")
	if _, err := os.Stat(key); err == nil {
		t.Error("a key was left behind")
	}
}

func TestLoadNamesWhatIsWrong(t *testing.T) {
	_, err := Load(t.TempDir())
	wantError(t, err, "forage init")
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v does not match fs.ErrNotExist", err)
	}
	otherChain := string(must(os.ReadFile(filepath.Join(saved(t, found("other")), ChainFile))))
	for _, test := range []struct{ file, content, want string }{
		{KeyFile, "", "site.key is damaged"},
		{KeyFile, "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n", "no Ed25519 key"},
		{ChainFile, "nonsense", "site.chain is damaged"},
		{ChainFile, otherChain, "another key"},
	} {
		dir := saved(t, found("site"))
		if err := os.WriteFile(filepath.Join(dir, test.file), []byte(test.content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Load(dir)
		wantError(t, err, test.want)
	}
}
