package workload

import (
	"math"
	"math/rand/v2"
	"sort"

	"forage/internal/site/tomlfile"
	"forage/job"
)

// DataPlan gives each bag of jobs one file to read. Without Files, jobs read nothing.
type DataPlan struct {
	Files    int      `toml:"files"`
	FileSize job.Size `toml:"file_size"`
	// Skew is the exponent of Zipf's law, by which bags choose their files; 0 chooses evenly.
	Skew float64 `toml:"skew"`
	// Bandwidth is what each site takes in a second, and Cache what it keeps of other sites' files.
	Bandwidth job.Size `toml:"bandwidth"`
	Cache     job.Size `toml:"cache"`
}

func (p *DataPlan) validate(rules *tomlfile.Rules, fromLog bool) {
	if *p == (DataPlan{}) {
		return
	}
	const slowest = 30 * 24 * 3600 // seconds for a file
	rules.Need(p.Files >= 1 && p.Files <= maxSites, "data.files", "must be between 1 and %d", maxSites)
	rules.Need(!fromLog, "data.files", "cannot go with a trace, which does not say what its jobs read")
	rules.Need(p.FileSize.Bytes >= job.LargeBytes, "data.file_size",
		"must be 16M or more, since smaller files do not count in placement")
	rules.Need(p.Skew >= 0 && p.Skew <= 10, "data.skew", "must be between 0 and 10")
	rules.Need(p.Bandwidth.Bytes > p.FileSize.Bytes/slowest, "data.bandwidth",
		"must be set, in bytes a second like \"100M\", and bring a file within 30 days")
	rules.Need(p.Cache.Bytes >= p.FileSize.Bytes, "data.cache", "must hold one file or more")
}

// add draws where the files are kept, and which one each bag reads. A bag's jobs come together.
func (p *DataPlan) add(w *Workload, random *rand.Rand) {
	if p.Files == 0 {
		return
	}
	w.Bandwidth, w.Cache = p.Bandwidth.Bytes, p.Cache.Bytes
	popularity, sum := make([]float64, p.Files), 0.0
	for i := range popularity {
		sum += math.Pow(float64(i+1), -p.Skew)
		popularity[i], w.Files = sum, append(w.Files, File{p.FileSize.Bytes, random.IntN(len(w.Sites))})
	}
	for i := range w.Jobs {
		if j := &w.Jobs[i]; i > 0 && j.Submit == w.Jobs[i-1].Submit {
			j.File = w.Jobs[i-1].File
		} else {
			j.File = 1 + sort.SearchFloat64s(popularity, random.Float64()*sum)
		}
	}
}
