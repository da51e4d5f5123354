package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"forage/internal/site/tomlfile"
	"forage/job"
)

// Data is how the site keeps and moves files.
type Data struct {
	CacheSize   job.Size     `toml:"cache_size"`
	CacheDir    string       `toml:"cache_dir"`
	Bandwidth   job.Size     `toml:"bandwidth"`
	KeepLeftFor job.Duration `toml:"keep_left_for"`
	Sets        []DataSet    `toml:"set"`
}

// DataSet is a file or folder that is served from where it lies.
type DataSet struct {
	Name  string   `toml:"name"`
	Path  string   `toml:"path"`
	Share []string `toml:"share"`
}

const dataTemplate = `# The site's cache of inputs, outputs and what users keep with "forage data put".
[data]
# The most that the cache may hold. "0B" means half of its disk. To make room, the least recently used
# files are removed, but never one that is pinned, in use or not yet delivered.
cache_size = {{text .Data.CacheSize}}
# Where the cache is. With "" it is in the site's directory. If you name a folder that the workers can
# also reach, they read files from it directly.
cache_dir = {{text .Data.CacheDir}}
# The most bytes a second, like "50M", that this site sends to all other sites together. The same
# limit applies to what it receives. "0B" sets no limit.
bandwidth = {{text .Data.Bandwidth}}
# A job can ask, with --leave-over, that large outputs stay at the site that made them. This is how
# long this site keeps such outputs.
keep_left_for = {{text .Data.KeepLeftFor}}

# A data set is a file or folder that is served from where it lies, with no copy in the cache. All of
# this site's users may read it. So may those in share, each of which is "SITE", "USER@SITE", or "*"
# for all members. Repeat the table for each data set.
# [[data.set]]
# name = "genome"
# path = "/data/genomes/grch38"
# share = ["*"]
{{range .Data.Sets}}[[data.set]]
name = {{text .Name}}
path = {{text .Path}}
share = {{list .Share}}
{{end}}
`

func defaultData() Data { return Data{KeepLeftFor: job.Duration{Duration: 7 * 24 * time.Hour}} }

func (d *Data) validate(rules *tomlfile.Rules) {
	rules.Need(d.CacheSize.Bytes == 0 || d.CacheSize.Bytes >= 1<<20, "data.cache_size",
		`must be at least "1M", or "0B" for half of the disk`)
	needAbsolute(rules, "data.cache_dir", d.CacheDir)
	rules.Need(d.Bandwidth.Bytes == 0 || d.Bandwidth.Bytes >= 16<<10, "data.bandwidth",
		`must be at least "16K", or "0B" for no limit`)
	rules.Need(d.KeepLeftFor.Duration >= time.Second, "data.keep_left_for", "must be at least 1s")
	namesNobody := func(with string) bool {
		return with == "" || strings.HasPrefix(with, "@") || strings.HasSuffix(with, "@")
	}
	for i, set := range d.Sets {
		key := fmt.Sprintf("data.set.%d.", i+1)
		needNoError(rules, key+"name", checkDataSetName(set.Name))
		taken := slices.ContainsFunc(d.Sets[:i], func(other DataSet) bool { return other.Name == set.Name })
		rules.Need(!taken, key+"name", "is that of an earlier data set")
		rules.Need(filepath.IsAbs(set.Path), key+"path", "must be an absolute path")
		rules.Need(!slices.ContainsFunc(set.Share, namesNobody), key+"share", `must hold only "SITE", "USER@SITE" or "*"`)
	}
}
