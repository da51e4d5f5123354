// Package config reads, checks and writes a site's config.toml.
//
// Each table of the file has a source file here, with four parts: its struct, the template that explains its keys
// to the admin, its defaults and its checks. Load reads a file over Default and checks it, and an error names the
// line. Render writes the file of a new site (template.go). docs/reference.md is generated from the same
// templates.
//
// The package applies no setting. Package sitepolicy translates a config for the scheduler and the sandbox. Where
// a table is exactly another package's settings, its type is used as it is: lrms.Settings in [batch], and the
// rules and organisations of package identity.
//
// A Config is not changed after it is loaded, so goroutines share it freely. A reload makes a new one.
package config

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"forage/identity"
	"forage/internal/expr"
	"forage/internal/proxy"
	"forage/internal/site/drivers"
	"forage/internal/site/tomlfile"
	"forage/job"
)

// Config is what an admin can set. The templates explain each key.
type Config struct {
	Listen      string         `toml:"listen"`
	Announce    string         `toml:"announce"`
	Proxy       string         `toml:"proxy"`
	Driver      string         `toml:"driver"`
	Machine     Machine        `toml:"machine"`
	Workers     Workers        `toml:"workers"`
	Batch       Batch          `toml:"batch"`
	Attributes  map[string]any `toml:"attributes"` // as TOML gives them; SiteAttributes has them typed
	Lending     Lending        `toml:"lending"`
	Confinement Confinement    `toml:"confinement"`
	Jobs        Jobs           `toml:"jobs"`
	Data        Data           `toml:"data"`
	Software    Software       `toml:"software"`
	Web         Web            `toml:"web"`
	Notify      Notify         `toml:"notify"`

	Organisations []identity.Organisation `toml:"organisation"`
	Rules         []identity.Rule         `toml:"rule"`
	Limits        []Limit                 `toml:"limit"`
}

// Machine is what the local driver may use.
type Machine struct {
	Cores   int          `toml:"cores"`
	Memory  job.Size     `toml:"memory"`
	Disk    job.Size     `toml:"disk"`
	GPUs    int          `toml:"gpus"`
	MaxTime job.Duration `toml:"max_time"`
	Scratch string       `toml:"scratch"`
}

// Workers is how workers on other machines reach the peer.
type Workers struct {
	Listen  string `toml:"listen"`
	Address string `toml:"address"`
}

// Default returns the settings of keys that a file leaves out.
func Default() *Config {
	return &Config{
		Driver: drivers.Local,
		Batch:  defaultBatch(),
		Lending: Lending{
			Default: identity.Allow, Account: "nobody", MaxGangWait: job.Duration{Duration: 24 * time.Hour},
			KeepPerSite: job.Size{Bytes: 20 << 30},
		},
		Confinement: defaultConfinement(),
		Data:        defaultData(),
		Software:    defaultSoftware(),
		Web:         defaultWeb(),
		Jobs:        defaultJobs(),
	}
}

// SiteAttributes returns the attributes of a valid config.
func (c *Config) SiteAttributes() expr.Attributes {
	attributes := expr.Attributes{}
	for name, decoded := range c.Attributes {
		attributes[name], _ = expr.ValueOf(decoded)
	}
	return attributes
}

// Load reads and checks a config file.
func Load(path string) (*Config, error) {
	c := Default()
	return c, tomlfile.Read(path, c)
}

// Validate checks the values that their types alone do not.
func (c *Config) Validate() error {
	rules := new(tomlfile.Rules)
	needAddress(rules, "listen", c.Listen)
	if c.Announce != "" {
		needNoError(rules, "announce", CheckAnnounce(c.Announce))
		rules.Need(c.Listen != "", "announce", `must be "" at a site that does not listen`)
	}
	needNoError(rules, "proxy", proxy.Check(c.Proxy))
	_, known := drivers.Find(c.Driver)
	rules.Need(known, "driver", "must be one of %s", strings.Join(drivers.Names(), ", "))
	for _, validate := range []func(*tomlfile.Rules){
		c.Machine.validate, c.Workers.validate, c.Jobs.validate, c.validateSharing, c.Confinement.validate,
		c.Data.validate, c.Software.validate, c.Web.validate, c.Notify.validate, c.validateAttributes,
	} {
		validate(rules)
	}
	if err := rules.Err(); err != nil || !c.UsesBatch() {
		return err
	}
	return c.validateBatch()
}

func (m *Machine) validate(rules *tomlfile.Rules) {
	const maxCount = 1 << 20
	rules.Need(m.Cores >= 0 && m.Cores <= maxCount, "machine.cores", "must be between 0 and %d", maxCount)
	rules.Need(m.GPUs >= 0 && m.GPUs <= maxCount, "machine.gpus", "must be between 0 and %d", maxCount)
	rules.Need(m.Cores == 0 || m.Memory.Bytes > 0, "machine.memory", `must be set, like "16G", when there are cores`)
	needAbsolute(rules, "machine.scratch", m.Scratch)
}

func (w *Workers) validate(rules *tomlfile.Rules) {
	needAddress(rules, "workers.listen", w.Listen)
	needAddress(rules, "workers.address", w.Address)
	rules.Need(!AnyPort(w.Listen), "workers.listen", "must have a fixed port, so that workers find a peer that has restarted")
}

func (c *Config) validateAttributes(rules *tomlfile.Rules) {
	identifier := regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)
	for _, name := range slices.Sorted(maps.Keys(c.Attributes)) {
		key := "attributes." + name
		_, err := expr.ValueOf(c.Attributes[name])
		needNoError(rules, key, err)
		rules.Need(identifier.MatchString(name), key,
			"cannot be used in an expression; use letters, digits and _, and begin with a letter")
		rules.Need(!isReservedAttribute(name), key, "has a name that expressions already use; choose another")
	}
}

// needNoError reports an error as the problem of a key.
func needNoError(rules *tomlfile.Rules, key string, err error) {
	rules.Need(err == nil, key, "is wrong: %v", err)
}

// needAbsolute requires an absolute path, or nothing.
func needAbsolute(rules *tomlfile.Rules, key, path string) {
	rules.Need(path == "" || filepath.IsAbs(path), key, "must be an absolute path")
}
