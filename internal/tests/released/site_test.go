package released

import (
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	_ "modernc.org/sqlite"

	"forage/internal/site/sitedir"
	"forage/internal/tests/e2e"
)

var record = flag.String("record", "", "record this version's messages and a site under testdata/`VERSION`")

func TestMain(m *testing.M) { e2e.Main(m) }

func recordPath(t *testing.T, name string) string {
	dir, err := filepath.Abs(filepath.Join("testdata", *record))
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, name)
}

// unpack unpacks a recorded site. It also moves the end of each job to today, because the peer would remove old
// jobs.
func unpack(archive, dir string) error {
	if said, err := exec.Command("tar", "-xzmf", archive, "--no-same-owner", "-C", dir).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, said)
	}
	db, err := sql.Open("sqlite", sitedir.Dir(filepath.Join(dir, "home")).Store())
	if err != nil {
		return err
	}
	_, err = db.Exec(`UPDATE jobs SET ended_at = ? WHERE ended_at IS NOT NULL`, time.Now().UnixMilli())
	return errors.Join(err, db.Close())
}

func TestSitesOfEveryVersionOpenWhole(t *testing.T) {
	if *record != "" {
		t.Run("record", func(t *testing.T) {
			e2e.Scripts{Files: []string{"testdata/record.txtar"}, Setup: func(env *testscript.Env) error {
				env.Setenv("ARCHIVE", recordPath(t, "site.tar.gz"))
				return nil
			}}.Run(t)
		})
	}
	archives, _ := filepath.Glob("testdata/v*/site.tar.gz")
	if len(archives) == 0 {
		t.Fatal("no version has a site")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(filepath.Dir(archive)), func(t *testing.T) {
			setUp := func(env *testscript.Env) error { return unpack(archive, env.WorkDir) }
			e2e.Scripts{Files: []string{"testdata/open.txtar"}, Setup: setUp}.Run(t)
		})
	}
}
