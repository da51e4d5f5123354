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
# The most that it holds; "0B" is half of its disk. The least recently used files make room, but
# never one that is pinned, in use or not yet delivered.
cache_size = {{text .Data.CacheSize}}
# A folder on a file system that the workers share, from which they then read the cache directly.
# With "" the cache is in the site's directory.
cache_dir = {{text .Data.CacheDir}}
# The bytes of files a second, like "50M", to all other sites and again from them. "0B" sets no limit.
bandwidth = {{text .Data.Bandwidth}}
# How long this site keeps a task's outputs that its job has asked to leave here.
keep_left_for = {{text .Data.KeepLeftFor}}

# A data set is served from where it lies, with no copy in the cache. This site's users may read it,
# and those in share: "SITE", "USER@SITE" or "*" for all members. Repeat the table for each.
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
	rules.Need(d.CacheSize.Bytes == 0 || d.CacheSize.Bytes >= 1<<20, "data.cache_size", `must be at least "1M", or "0B" for half of the disk`)
	needAbsolute(rules, "data.cache_dir", d.CacheDir)
	rules.Need(d.Bandwidth.Bytes == 0 || d.Bandwidth.Bytes >= 16<<10, "data.bandwidth", `must be at least "16K", or "0B" for no limit`)
	rules.Need(d.KeepLeftFor.Duration >= time.Second, "data.keep_left_for", "must be at least 1s")
	namesNobody := func(with string) bool {
		return with == "" || strings.HasPrefix(with, "@") || strings.HasSuffix(with, "@")
	}
	for i, set := range d.Sets {
		key := fmt.Sprintf("data.set.%d.", i+1)
		needNoError(rules, key+"name", checkDataSetName(set.Name))
		rules.Need(!slices.ContainsFunc(d.Sets[:i], func(other DataSet) bool { return other.Name == set.Name }), key+"name", "is that of an earlier data set")
		rules.Need(filepath.IsAbs(set.Path), key+"path", "must be an absolute path")
		rules.Need(!slices.ContainsFunc(set.Share, namesNobody), key+"share", `must hold only "SITE", "USER@SITE" or "*"`)
	}
}
