package worker

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAPilotGivesTheBatchSystemsNameForItsNode(t *testing.T) {
	ad := filepath.Join(t.TempDir(), "ad")
	if err := os.WriteFile(ad, []byte("MachineMaxVacateTime = 600\nMachine = \"condor.example\"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, variables := range map[string]map[string]string{
		"n7":             {"SLURMD_NODENAME": "n7"},
		"condor.example": {"_CONDOR_MACHINE_AD": ad},
		"grid.example":   {"SGE_ROOT": "/sge", "HOSTNAME": "grid.example"},
	} {
		t.Run(want, func(t *testing.T) {
			for name, value := range variables {
				t.Setenv(name, value)
			}
			if got := nodeName(); got != want {
				t.Errorf("got %q", got)
			}
		})
	}
}
