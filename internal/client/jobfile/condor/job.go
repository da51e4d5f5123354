package condor

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"forage/internal/client/jobfile/classad"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// unsupportedCommands would change the result, and Forage cannot follow them.
const unsupportedCommands = "deferraltime cronminute cronhour cronmonth crondayofweek " +
	"crondayofmonth checkpointexitcode machinecount outputdirectory remoteinitialdir containertargetdir"

// HTCondor rounds each request up to a multiple of these.
const memoryStep, diskStep = 128 * draft.MiB, draft.MiB

// wholeNodeAttributes are those by which various pools let a job ask for a whole machine.
const wholeNodeAttributes = "my.wantwholenode my.wantwholemachine my.requireswholemachine my.wholenodes my.wholenode"

// flavours are the named time limits of CERN's pool.
var flavours = map[string]time.Duration{
	"espresso": 20 * time.Minute, "microcentury": time.Hour, "longlunch": 2 * time.Hour, "workday": 8 * time.Hour,
	"tomorrow": 24 * time.Hour, "testmatch": 3 * 24 * time.Hour, "nextweek": 7 * 24 * time.Hour,
}

// description translates the commands that are in force into one job. Its methods return no errors. They record the
// first one in err, and go on.
type description struct {
	*submit
	job *draft.Job
	err error
	// unpacked are the output folders whose entries come back in place of themselves.
	unpacked []string
}

// get returns the expanded value of the first of these commands that is set. It marks all of them as used.
func (d *description) get(keys ...string) (m draft.Mention) {
	for _, key := range keys {
		name := d.commands[key]
		if name == "" {
			continue
		}
		d.used[name] = true
		text, err := d.expand(d.defined[name].at, d.defined[name].value)
		d.fail(err)
		if m.Text == "" {
			m = draft.Mention{At: d.defined[name].at, Text: text}
		}
		if strings.Contains(text, "$$(") && key != "executable" {
			d.fail(m.At.Errorf("$$( ) takes a value from the machine, which cannot be honoured; have the job look for itself"))
		}
	}
	return m
}

func (d *description) fail(err error) { d.err = cmp.Or(d.err, err) }

// ifSet calls read with the value of the first of these commands that is set, if any is.
func (d *description) ifSet(read func(value draft.Mention) error, keys ...string) {
	if value := d.get(keys...); value.Text != "" {
		d.fail(value.At.Wrap(read(value)))
	}
}

func (d *description) truth(key string, usual bool) bool {
	d.ifSet(func(value draft.Mention) (err error) { usual, err = draft.Truth(value.Text); return err }, key)
	return usual
}

// constant evaluates an expression with the values that it would see before the job's first run.
func constant(text string) (float64, error) {
	if e, err := classad.Parse(draft.Place{}, text); err == nil {
		if n, defined := e.Value(func(name string) (float64, bool) { return 0, name == "numjobstarts" }); defined {
			return n, nil
		}
	}
	return 0, fmt.Errorf("%q is neither a number nor an expression that gives one at submit; write the amount", text)
}

func (d *description) count(target *int, least int, keys ...string) {
	d.ifSet(func(value draft.Mention) error {
		n, err := constant(value.Text)
		if err == nil {
			*target, err = draft.Count(strconv.FormatFloat(n, 'f', -1, 64), least)
		}
		return err
	}, keys...)
}

func (d *description) size(target *int64, unit int64, keys ...string) {
	d.ifSet(func(value draft.Mention) (err error) {
		if *target, err = draft.Size(value.Text, unit); err == nil {
			return nil
		}
		n, err := constant(value.Text)
		if err == nil {
			*target, err = draft.Bytes(n * float64(unit))
		}
		return err
	}, keys...)
}

// describe makes a job of the commands that are in force.
func (s *submit) describe(at draft.Place) (*draft.Job, error) {
	d := &description{submit: s, job: draft.NewJob(at)}
	j := d.job
	j.Dialect, j.Name = job.HTCondor, strings.Trim(d.get("batchname", "jobbatchname", "my.jobbatchname").Text, `"`)
	d.refuseUnsupported()
	d.requirements()
	d.retryPolicy()
	d.schedulingOptions()
	j.Hold = d.truth("hold", false)
	d.mayFillRetry = true
	d.arguments()
	d.environment()
	d.mayFillRetry = false
	d.container()
	d.files(d.universe())
	d.skipIfNoop()
	return j, d.err
}

func (d *description) refuseUnsupported() {
	for key := range strings.FieldsSeq(unsupportedCommands) {
		d.ifSet(func(draft.Mention) error {
			return fmt.Errorf("%s cannot be honoured; remove it, if the job can do without", d.commands[key])
		}, key)
	}
	if d.truth("encryptexecutedirectory", false) {
		d.fail(d.get("encryptexecutedirectory").At.Errorf("a task's directory is not encrypted; remove the line, and use --site"))
	}
	if code := d.get("successexitcode"); code.Text != "" && code.Text != "0" {
		d.fail(code.At.Errorf("only the exit code 0 is a success here; have the job exit with that"))
	}
}

// universe reports whether the job must run where it was submitted.
func (d *description) universe() (isLocal bool) {
	d.ifSet(func(value draft.Mention) error {
		switch name := strings.ToLower(value.Text); {
		case name == "local" || name == "scheduler":
			isLocal = true
			d.job.HomeReasons = append(d.job.HomeReasons, draft.HomeReason{
				At: value.At, Why: "its universe is " + name, Fix: "make that vanilla",
			})
		case name == "grid" || name == "standard":
			d.plan.Ignore(value.At, "the universe "+name)
		case !draft.OneOf(name, "vanilla docker container"):
			return fmt.Errorf("the universe %s cannot be honoured; "+
				"use vanilla with a script that starts the program, and --nodes for MPI", name)
		}
		return nil
	}, "universe")
	return isLocal
}

func (d *description) requirements() {
	j := d.job
	d.count(&j.Cores, 1, "requestcpus", "my.requestcpus")
	d.gpus()
	d.size(&j.Memory, draft.MiB, "requestmemory", "my.requestmemory")
	d.size(&j.Disk, draft.KiB, "requestdisk", "my.requestdisk")
	j.Memory, j.Disk = draft.RoundUp(j.Memory, memoryStep), draft.RoundUp(j.Disk, diskStep)
	d.ifSet(func(value draft.Mention) (err error) {
		sizes := strings.Split(value.Text, ",")
		j.MaxMemory, err = draft.Size(strings.TrimSpace(sizes[len(sizes)-1]), draft.MiB)
		j.MaxMemory = draft.RoundUp(j.MaxMemory, memoryStep)
		return err
	}, "retryrequestmemorymax", "retryrequestmemory")
	for key := range strings.FieldsSeq(wholeNodeAttributes) {
		j.WholeNode = d.truth(key, false) || j.WholeNode
	}
	d.ifSet(func(value draft.Mention) error {
		j.Time = flavours[strings.ToLower(strings.Trim(value.Text, `"`))]
		if j.Time > 0 {
			return nil
		}
		seconds, err := constant(value.Text)
		if err == nil {
			j.Time, err = draft.Time(fmt.Sprint(seconds), time.Second)
		}
		return err
	}, "allowedexecuteduration", "allowedjobduration", "my.maxruntime", "my.requestruntime", "my.requestwalltime",
		"batchruntime", "my.jobflavour")
	d.expression("requirements", classad.Require)
	d.expression("rank", classad.Rank)
}

// gpus reads the number of GPUs, and what they must be like. HTCondor too heeds the latter only if there are any.
func (d *description) gpus() {
	j := d.job
	d.count(&j.GPUs, 0, "requestgpus", "my.requestgpus")
	if j.GPUs == 0 {
		d.get("requiregpus", "gpusminimummemory", "gpusminimumcapability", "gpusmaximumcapability", "gpusminimumruntime")
		return
	}
	d.expression("requiregpus", classad.Require)
	d.size(&j.GPUMemory, draft.MiB, "gpusminimummemory")
	d.ifSet(func(value draft.Mention) error { return j.NeedGPUCapability(value.Text) }, "gpusminimumcapability")
	d.ifSet(func(value draft.Mention) error {
		most, err := constant(value.Text)
		j.Require = draft.All(j.Require, draft.GPUCapability(func(version float64) bool { return version <= most }))
		return err
	}, "gpusmaximumcapability")
	d.ifSet(func(draft.Mention) error {
		return errors.New("sites do not say which version of CUDA they have; remove the line, and choose sites with --site")
	}, "gpusminimumruntime", "cudaversion")
}

func (d *description) expression(key string, apply func(*draft.Plan, *draft.Job, *classad.Expr) error) {
	if value := d.get(key); value.Text != "" {
		e, err := classad.Parse(value.At, value.Text)
		if err == nil {
			err = apply(d.plan, d.job, e)
		}
		d.fail(err)
	}
}

func (d *description) schedulingOptions() {
	j := d.job
	d.count(&j.AtOnce, 1, "maxmaterialize")
	d.count(&j.Priority, -1<<20, "priority", "prio")
	if group := d.get("accountinggroup"); group.Text != "" {
		d.plan.AddRoute(j, group.At, "accounting_group", job.Route{Account: group.Text})
	}
	address := d.get("notifyuser")
	d.ifSet(func(value draft.Mention) error {
		when := strings.ToLower(value.Text)
		if !draft.OneOf(when, "always complete error never start") {
			return fmt.Errorf("%q is none of Always, Complete, Error and Never", value.Text)
		}
		if when != "never" && when != "start" {
			j.Notify = &job.Notify{OnFailure: when == "error"}
			if address.Text != "" {
				j.Notify.Email = d.plan.Mail(address.At, address.Text)
			}
		}
		return nil
	}, "notification")
}

func (d *description) arguments() {
	if s := d.defined[d.commands["arguments"]]; s.comment != "" {
		d.plan.Warn(s.at, "%.40q is passed as arguments, as HTCondor would; put a comment on a line of its own", s.comment)
	}
	d.ifSet(func(value draft.Mention) (err error) {
		if strings.HasPrefix(value.Text, `"`) {
			d.job.Command, err = quotedWords(value.Text)
		} else {
			d.job.Command = strings.Fields(strings.ReplaceAll(value.Text, `\"`, `"`))
		}
		for _, word := range d.job.Command {
			if strings.HasPrefix(word, "–") || strings.HasPrefix(word, "—") {
				d.plan.Warn(value.At, "%s begins with a long dash, which a program does not take for - or --", word)
			}
		}
		return err
	}, "arguments", "args")
}

// quotedWords splits a value that is in double quotes. Inside it, single quotes group words, and a doubled quote of
// either kind stands for one.
func quotedWords(text string) (words []string, err error) {
	inner := strings.TrimSuffix(text[1:], `"`)
	if len(inner) != len(text)-2 || strings.Contains(strings.ReplaceAll(inner, `""`, ""), `"`) {
		return nil, errors.New(`the whole value goes in one pair of double quotes; group words with ', and write a double quote as ""`)
	}
	inner = strings.ReplaceAll(inner, `""`, `"`) + " "
	var word []byte
	quoted := false
	for i := 0; i < len(inner); i++ {
		switch c := inner[i]; {
		case c == '\'' && quoted && inner[i+1] == '\'':
			word, i = append(word, c), i+1
		case c == '\'':
			word, quoted = append([]byte{}, word...), !quoted
		case quoted || c != ' ' && c != '\t':
			word = append(word, c)
		case word != nil:
			words, word = append(words, string(word)), nil
		}
	}
	if quoted {
		return nil, errors.New("a single quote is not closed; write one that stands for itself as '' inside single quotes")
	}
	return words, nil
}
