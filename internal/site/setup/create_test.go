package setup

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"forage/internal/site/config"
)

func TestInitNamesAnAddressThatWorkersCanDial(t *testing.T) {
	created, err := Init(Options{Dir: t.TempDir(), Name: "alpha", Listen: "127.0.0.1:0", WorkerListen: "127.0.0.1:0"})
	if err != nil || created.WorkerAddress != created.WorkerListen {
		t.Errorf("got %+v, %v", created, err)
	}
	host, _ := os.Hostname()
	for settings, want := range map[config.Workers]string{
		{Listen: "0.0.0.0:4000"}:                        net.JoinHostPort(host, "4000"),
		{Listen: "0.0.0.0:4000", Address: "login:5000"}: "login:5000",
	} {
		if got, err := workerAddress(&settings); got != want || err != nil {
			t.Errorf("%+v: got %q, %v", settings, got, err)
		}
	}
}

func TestInitWarnsOfADriverThatItDoesNotUse(t *testing.T) {
	created, err := Init(Options{Dir: t.TempDir(), Name: "alpha", Listen: "127.0.0.1:0", Driver: "slurm", Cores: new(0)})
	if err != nil || !strings.Contains(strings.Join(created.Warnings, "\n"), "--driver is not used") {
		t.Errorf("got %q, %v", created.Warnings, err)
	}
}

func TestInitWarnsOfASpoolThatThePeerCannotMake(t *testing.T) {
	dir := t.TempDir()
	for spool, isWarned := range map[string]bool{"spool": false, "absent/spool": true} {
		settings := config.Default()
		settings.Batch.Spool = filepath.Join(dir, spool)
		warnings := strings.Join(warningsFor(&Options{Dir: dir}, settings), "\n")
		if strings.Contains(warnings, "does not exist") != isWarned {
			t.Errorf("%s: got %q", spool, warnings)
		}
	}
}
