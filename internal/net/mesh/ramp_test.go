package mesh

import (
	"testing"
	"time"
)

func TestAPeerThatHasJustStartedWantsMoreConnectionsBitByBit(t *testing.T) {
	m := &Mesh{tuning: tuning{connections: 64}, began: time.Now()}
	if wanted := m.connectionsWanted(m.began, 1); wanted != 64 {
		t.Errorf("a site that nobody can dial wants %d at its start", wanted)
	}
	m.endpoint, _ = parseEndpoint("127.0.0.1:4710")
	for age, want := range map[time.Duration]int{0: 4, 10 * time.Second: 9, time.Hour: 64} {
		if wanted := m.connectionsWanted(m.began.Add(age), 1); wanted != want {
			t.Errorf("after %v it wants %d, and not %d", age, wanted, want)
		}
	}
}

func TestAPeerWhoseFirstSitesAreSilentDialsAllThatItMay(t *testing.T) {
	m := &Mesh{tuning: tuning{connections: 64}, began: time.Now()}
	m.endpoint, _ = parseEndpoint("127.0.0.1:4710")
	for age, want := range map[time.Duration]int{time.Second: 4, 5 * time.Second: 64} {
		if wanted := m.connectionsWanted(m.began.Add(age), 0); wanted != want {
			t.Errorf("alone after %v it wants %d, and not %d", age, wanted, want)
		}
	}
}
