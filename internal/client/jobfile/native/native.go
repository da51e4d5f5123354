// Package native reads Forage's own job files, which are TOML.
//
// The file is decoded into settings, which has a field for each key. In a workflow each step has its own settings,
// and inherits the rest from the top of the file. A reader then turns each settings into a draft.Job. files.go has
// its part for inputs, dependencies and the command.
package native

import (
	"cmp"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/sweep"
	"forage/internal/expr"
	"forage/internal/site/tomlfile"
	"forage/job"
)

// document is a whole file. If it has steps, its own settings are their defaults.
type document struct {
	settings
	Steps []settings `toml:"step"`
}

// Validate accepts everything. Read makes the checks, because it knows the line of each value.
func (*document) Validate() error { return nil }

// settings has a field for each key of a job. Numbers and switches are pointers, so that a step can override a
// default with 0 or false.
type settings struct {
	Name     string            `toml:"name"`
	Command  []string          `toml:"command"`
	Shell    string            `toml:"shell"`
	Programs map[string]string `toml:"programs"`
	Env      map[string]string `toml:"env"`
	Secrets  []string          `toml:"secrets"`
	WorkDir  string            `toml:"work_dir"`
	Dialect  string            `toml:"dialect"`
	Prologue *bool             `toml:"prologue"`
	Image    string            `toml:"image"`
	Confined *bool             `toml:"confined"`

	Cores     *int         `toml:"cores"`
	Nodes     *int         `toml:"nodes"`
	NTasks    *int         `toml:"ntasks"`
	GPUs      *int         `toml:"gpus"`
	Memory    job.Size     `toml:"memory"`
	MaxMemory job.Size     `toml:"max_memory"`
	Disk      job.Size     `toml:"disk"`
	Time      job.Duration `toml:"time"`

	GPUType   string   `toml:"gpu_type"`
	GPUMemory job.Size `toml:"gpu_memory"`
	Partition string   `toml:"partition"`
	Account   string   `toml:"account"`
	QOS       string   `toml:"qos"`

	Inputs        []string          `toml:"inputs"`
	Data          map[string]string `toml:"data"`
	From          []source          `toml:"from"`
	Outputs       []string          `toml:"outputs"`
	Stdin         string            `toml:"stdin"`
	Stdout        string            `toml:"stdout"`
	Stderr        string            `toml:"stderr"`
	Fed           *bool             `toml:"fed"`
	ReturnChanged *bool             `toml:"return_changed"`
	OutputSize    job.Size          `toml:"output_size"`
	LeaveOver     job.Size          `toml:"leave_over"`
	AllowData     []string          `toml:"allow_data"`
	Reach         []uint16          `toml:"reach"`
	Mounts        []string          `toml:"mounts"`
	System        string            `toml:"system"`
	Folder        string            `toml:"folder"`
	To            string            `toml:"to"`
	Destinations  map[string]string `toml:"destinations"`
	InPlace       *bool             `toml:"in_place"`

	Array   string     `toml:"array"`
	Each    string     `toml:"each"`
	Table   string     `toml:"table"`
	Columns []string   `toml:"columns"`
	Rows    [][]string `toml:"rows"`
	AtOnce  *int       `toml:"at_once"`

	Together *bool  `toml:"together"`
	Port     uint16 `toml:"port"`

	Require     string   `toml:"require"`
	Rank        string   `toml:"rank"`
	Modules     []string `toml:"modules"`
	Software    []string `toml:"software"`
	Sites       []string `toml:"sites"`
	HoldForSite *bool    `toml:"hold_for_site"`
	Reservation string   `toml:"reservation"`
	Home        string   `toml:"home"`

	After        []string    `toml:"after"`
	AfterAny     []string    `toml:"after_any"`
	AfterFailure []string    `toml:"after_failure"`
	Begin        string      `toml:"begin"`
	Hold         *bool       `toml:"hold"`
	Priority     *int        `toml:"priority"`
	Retries      *int        `toml:"retries"`
	NoRerun      *bool       `toml:"no_rerun"`
	Checkpoint   *checkpoint `toml:"checkpoint"`
	Notify       *notify     `toml:"notify"`
}

// source is a step or an earlier job, whose outputs are inputs.
type source struct {
	Step   string `toml:"step"`
	Job    string `toml:"job"`
	Path   string `toml:"path"`
	Layout string `toml:"layout"`
}

type checkpoint struct {
	Path   string       `toml:"path"`
	Every  job.Duration `toml:"every"`
	Signal string       `toml:"signal"`
	Grace  job.Duration `toml:"grace"`
}

type notify struct {
	Email     string `toml:"email"`
	OnFailure bool   `toml:"on_failure"`
}

// Read adds the file's job, or its steps, to the plan. Its paths start in the file's own folder.
func Read(plan *draft.Plan, file *draft.File) error {
	var doc document
	if err := tomlfile.Decode(file.Name, []byte(file.Text), &doc); err != nil {
		return err
	}
	r := reader{
		plan: plan, file: file, folder: filepath.Dir(file.Name),
		lines: tomlfile.IndexLines([]byte(file.Text)), compiled: map[string]error{},
	}
	if len(doc.Steps) == 0 {
		doc.Name = cmp.Or(doc.Name, draft.Stem(file.Name))
		return r.add(&doc.settings)
	}
	plan.Workflow = &job.Spec{Name: cmp.Or(doc.Name, draft.Stem(file.Name)), Notify: (*job.Notify)(doc.Notify)}
	if err := r.awaitJobs(plan.Workflow, &doc.settings); err != nil {
		return err
	}
	doc.Name, doc.After, doc.AfterAny, doc.AfterFailure, doc.Notify = "", nil, nil, nil, nil
	for i := range doc.Steps {
		step := &doc.Steps[i]
		r.step = "step." + strconv.Itoa(i+1)
		if step.Name == "" {
			return r.at("name").Errorf("this step has no name; give it one, like name = \"merge\"")
		}
		r.sharesURL = step.To == ""
		step.inherit(&doc.settings)
		if err := r.add(step); err != nil {
			return err
		}
	}
	return nil
}

// inherit fills in the keys that a step does not set from the top of the file. Inputs, mounts, data and variables are added
// to the step's own.
func (s *settings) inherit(defaults *settings) {
	from := *defaults
	if s.Command != nil || s.Shell != "" {
		from.Command, from.Shell, from.Programs = nil, "", nil
	}
	if s.Folder+s.To != "" {
		from.Folder, from.To = "", ""
	}
	if s.Array+s.Each+s.Table != "" || s.Rows != nil {
		from.Array, from.Each, from.Table, from.Columns, from.Rows = "", "", "", nil, nil
	}
	s.Inputs, s.Mounts = slices.Concat(from.Inputs, s.Inputs), slices.Concat(from.Mounts, s.Mounts)
	s.Secrets = slices.Concat(from.Secrets, s.Secrets)
	s.Env, s.Data = merge(from.Env, s.Env), merge(from.Data, s.Data)
	own, given := reflect.ValueOf(s).Elem(), reflect.ValueOf(from)
	for i := range own.NumField() {
		if own.Field(i).IsZero() {
			own.Field(i).Set(given.Field(i))
		}
	}
}

func merge(under, over map[string]string) map[string]string {
	if len(under) == 0 {
		return over
	}
	merged := maps.Clone(under)
	maps.Copy(merged, over)
	return merged
}

type reader struct {
	plan   *draft.Plan
	file   *draft.File
	folder string
	lines  tomlfile.Lines
	// step is the TOML key of the step that is being read, like "step.2", or "" in a file without steps.
	step string
	// sharesURL says that the step has no URL of its own for its outputs, and so takes the workflow's.
	sharesURL bool
	// compiled remembers the outcome for each expression, since thousands of steps may inherit the same one.
	compiled map[string]error
}

// at returns the place of a key. It prefers the step's own line, then the line of the default, and then the step's
// first line.
func (r *reader) at(key string) draft.Place {
	return r.file.At(cmp.Or(r.lines[r.step+"."+key], r.lines[key], r.lines[r.step]))
}

// value returns what a pointer points to, or the zero value for nil.
func value[T any](pointer *T) (v T) {
	if pointer != nil {
		v = *pointer
	}
	return v
}

func (r *reader) add(s *settings) error {
	j := draft.NewJob(r.file.At(r.lines[r.step]))
	j.Spec = job.Spec{
		Name: s.Name, Outputs: s.Outputs, Require: s.Require, Rank: s.Rank, Sites: s.Sites,
		Needs: job.Needs{Resources: job.Resources{Memory: s.Memory.Bytes, Disk: s.Disk.Bytes}, Time: s.Time.Duration},
		Launch: job.Launch{
			Stdin: s.Stdin, Stdout: s.Stdout, Stderr: s.Stderr, WorkDir: s.WorkDir, Fed: value(s.Fed), Dialect: job.Dialect(s.Dialect),
			ReturnChanged: value(s.ReturnChanged), Prologue: value(s.Prologue) || len(s.Modules) > 0, Confined: value(s.Confined),
			Reach: s.Reach, Secrets: s.Secrets,
		},
		Priority: value(s.Priority), NoRerun: value(s.NoRerun), InPlace: value(s.InPlace),
		OutputBytes: s.OutputSize.Bytes, LeaveOver: s.LeaveOver.Bytes, AllowData: s.AllowData, Notify: (*job.Notify)(s.Notify),
		GPUChoice: job.GPUChoice{GPUType: s.GPUType, GPUMemory: s.GPUMemory.Bytes},
		Route:     job.Route{Partition: s.Partition, Account: s.Account, QOS: s.QOS},
	}
	j.HoldForSite, j.Hold, j.MaxMemory = value(s.HoldForSite), value(s.Hold), s.MaxMemory.Bytes
	j.Reservation, j.Together, j.Port = job.ID(s.Reservation), value(s.Together), s.Port
	if len(r.plan.Jobs) > 0 && s.Home != r.plan.Home {
		return r.at("home").Errorf("all steps have one home; set it once, above the first step")
	}
	r.plan.Home = s.Home
	if s.Begin != "" {
		if err := j.SetBegin(draft.Begin(s.Begin, time.Now())); err != nil {
			return r.at("begin").Wrap(err)
		}
	}
	if c := s.Checkpoint; c != nil {
		j.Checkpoint = &job.Checkpointing{Path: c.Path, Every: c.Every.Duration, Signal: c.Signal, Grace: c.Grace.Duration}
	}
	if s.Folder != "" || j.InPlace {
		j.Folder = r.plan.Abs(draft.Join(r.folder, s.Folder))
	}
	j.System = job.System(s.System)
	for _, text := range s.Mounts {
		m := draft.ParseMount(text)
		if m.Path != "" && !strings.HasPrefix(m.Path, "~") {
			m.Path = draft.Join(r.folder, m.Path)
		}
		j.Mounts = append(j.Mounts, m)
	}
	if s.Image != "" {
		j.Container = draft.Mention{At: r.at("image"), Text: draft.ImageFrom(r.folder, s.Image)}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		j.Env = append(j.Env, name+"="+s.Env[name])
	}
	r.plan.Jobs = append(r.plan.Jobs, j)
	parts := [...]func(*draft.Job, *settings) error{
		r.counts, r.requirements, r.tasks, r.inputs, r.destinations, r.await, r.links, r.command,
	}
	for _, part := range parts {
		if err := part(j, s); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) counts(j *draft.Job, s *settings) error {
	for _, count := range [...]struct {
		key       string
		given, to *int
		least     int
	}{
		{"cores", s.Cores, &j.Cores, 1},
		{"nodes", s.Nodes, &j.Nodes, 1},
		{"ntasks", s.NTasks, &j.NTasks, 1},
		{"gpus", s.GPUs, &j.GPUs, 0},
		{"at_once", s.AtOnce, &j.AtOnce, 1},
		{"retries", s.Retries, &j.Retries, 0},
	} {
		*count.to = value(count.given)
		if count.given != nil && *count.given < count.least {
			return r.at(count.key).Errorf("%s must be %d or more", count.key, count.least)
		}
	}
	return nil
}

func (r *reader) requirements(j *draft.Job, s *settings) error {
	if !slices.Contains([]job.Dialect{"", job.Slurm, job.PBS, job.GridEngine, job.HTCondor}, j.Dialect) {
		return r.at("dialect").Errorf("%q is not a dialect; use slurm, pbs, gridengine or htcondor", s.Dialect)
	}
	for _, name := range s.Modules {
		j.Need(draft.Module(name))
	}
	for _, name := range s.Software {
		j.Need(draft.Software(name))
	}
	return cmp.Or(r.compile("require", s.Require, expr.CompileCondition), r.compile("rank", s.Rank, expr.CompileScore))
}

// compile checks that a CEL expression is valid.
func (r *reader) compile(key, source string, with func(string) (*expr.Program, error)) error {
	err, known := r.compiled[key+source]
	if !known && source != "" {
		_, err = with(source)
		r.compiled[key+source] = err
	}
	return r.at(key).Wrap(err)
}

// tasks sets the job's array, and its table if it has one.
func (r *reader) tasks(j *draft.Job, s *settings) (err error) {
	switch listed := s.Columns != nil || s.Rows != nil; {
	case s.Each != "" && (s.Table+s.Array != "" || listed), s.Table != "" && (s.Array != "" || listed):
		return j.At.Errorf("each, table and array or rows all say what the tasks are; keep one")
	case s.Each != "":
		return sweep.Each(r.plan, j, r.at("each"), r.folder, s.Each)
	case s.Table != "":
		return sweep.Rows(r.plan, j, r.at("table"), draft.Join(r.folder, s.Table))
	case listed && len(s.Rows) == 0:
		return r.at("columns").Errorf("there are no rows; give one for each task")
	case listed:
		if slices.ContainsFunc(s.Rows, func(row []string) bool { return len(row) != len(s.Columns) }) {
			return r.at("rows").Errorf("each row needs a value for each of the %d columns", len(s.Columns))
		}
		j.Array, j.Table = draft.Span(1, len(s.Rows)), &job.Table{Columns: s.Columns, Rows: s.Rows}
	}
	if s.Array != "" {
		var atOnce int
		j.Array, atOnce, err = draft.Indexes(s.Array)
		j.AtOnce = cmp.Or(j.AtOnce, atOnce)
	}
	return r.at("array").Wrap(err)
}
