package identity

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnInvitationFromANewerVersionIsNamed(t *testing.T) {
	_, err := ParseInvitation("forage2_AAAA")
	if !errors.Is(err, errMalformed) || !strings.Contains(err.Error(), "a newer Forage issued it") {
		t.Errorf("got %v", err)
	}
}

func FuzzLoad(f *testing.F) {
	dir := f.TempDir()
	if err := found("founder").Save(dir); err != nil {
		f.Fatal(err)
	}
	keyPath, chainPath := filepath.Join(dir, KeyFile), filepath.Join(dir, ChainFile)
	f.Add(must(os.ReadFile(keyPath)), must(os.ReadFile(chainPath)))
	f.Fuzz(func(t *testing.T, key, chain []byte) {
		if err := errors.Join(os.WriteFile(keyPath, key, 0o600), os.WriteFile(chainPath, chain, 0o600)); err != nil {
			t.Fatal(err)
		}
		if site, err := Load(dir); err == nil && (site.Name != "founder" || !site.ID.MatchesPrivateKey(site.Key)) {
			t.Errorf("loaded %+v", site.Member)
		} else if err != nil && !strings.Contains(err.Error(), dir) {
			t.Errorf("%q names no file", err)
		}
	})
}
