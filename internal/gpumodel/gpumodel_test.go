package gpumodel

import "testing"

func TestATypeMatchesEverySpellingOfItsModelAndNoOther(t *testing.T) {
	for wanted, names := range map[string]map[string]bool{
		"a100": {
			"a100": true, "NVIDIA A100-SXM4-80GB": true, "nvidia_a100_80gb": true,
			"a10": false, "a1000": false, "nvidia_a100_1g.5gb": false, "": false,
		},
		"a10":         {"a100": false, "NVIDIA A10": true},
		"A100-80GB":   {"NVIDIA A100-SXM4-80GB": true, "a100_40gb": false, "a100": false},
		"rtx3090":     {"NVIDIA GeForce RTX 3090": true, "rtx_3090": true, "rtx3080": false},
		"rtx_3090":    {"rtx3090": true},
		"tesla_v100":  {"v100": true, "v100-32g": true, "Tesla T4": false},
		"tesla":       {"tesla": true, "a100": false},
		"1g.5gb":      {"1g.5gb": true, "nvidia_a100_1g.5gb": true, "1g.10gb": false, "a100": false},
		"-":           {"a100": false, "": false},
		"a100_3g.20g": {"a100": false},
	} {
		for name, want := range names {
			if Matches(wanted, name) != want {
				t.Errorf("Matches(%q, %q) should be %t", wanted, name, want)
			}
		}
	}
}

func TestMemoryGoesByTheName(t *testing.T) {
	for name, gib := range map[string]int64{
		"a100": 40, "NVIDIA A100-SXM4-80GB": 80, "a100_80gb_3g.40gb": 40, "1g.5gb": 5, "v100-32g": 32, "Tesla T4": 16,
		"a100_3g": 0, "volta": 0, "": 0,
	} {
		if got := Memory(name); got != gib<<30 {
			t.Errorf("%q has %d GiB, want %d", name, got>>30, gib)
		}
	}
}

func FuzzNames(f *testing.F) {
	f.Add("NVIDIA A100-SXM4-80GB")
	f.Fuzz(func(t *testing.T, name string) {
		if Memory(name) < 0 || Matches(name, name) != (len(wordsOf(name)) > 0) {
			t.Errorf("%q", name)
		}
	})
}
