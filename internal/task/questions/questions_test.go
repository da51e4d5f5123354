package questions

import (
	"syscall"
	"testing"
)

func TestParseSignal(t *testing.T) {
	for name, want := range map[string]syscall.Signal{
		"USR1": syscall.SIGUSR1, "sigterm": syscall.SIGTERM, "9": syscall.SIGKILL, "": 0, "0": 0, "-9": 0, "999": 0, "NOSUCH": 0,
	} {
		if got, known := ParseSignal(name); got != want || known != (want != 0) {
			t.Errorf("%q gives %v, %v", name, got, known)
		}
	}
}
