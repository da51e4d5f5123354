package condor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// files lays out the task's directory like the submit folder, and starts the job in its initialdir there.
// What the job writes then comes back to where HTCondor would put it.
func (d *description) files(isLocal bool) {
	j := d.job
	start := draft.Join(d.folder, d.get("initialdir", "iwd").Text)
	if below, inside := draft.Below(d.plan.Folder, d.plan.Abs(start)); !inside {
		j.Folder = d.plan.Abs(start)
	} else if j.Folder = d.plan.Folder; below != "." {
		j.WorkDir = below
	}
	j.Stdout, j.Stderr = d.log("output", "stdout"), d.log("error", "stderr")
	d.get("whentotransferoutput")
	if isLocal || d.sharesFiles(start) {
		d.share()
	} else {
		d.with(func(list draft.Mention) error { return d.inputs(list, start) }, "transferinputfiles")
		d.with(d.outputs, "transferoutputfiles")
		d.with(d.remaps, "transferoutputremaps")
		j.ReturnChanged = d.commands["transferoutputfiles"] == ""
	}
	if input := d.get("input", "stdin"); input.Text != "" && input.Text != os.DevNull {
		source := draft.Join(start, input.Text)
		if j.Stdin = d.place(source); !j.Brings(j.Stdin) {
			j.Sends = append(j.Sends, draft.Send{At: input.At, Source: source, Path: j.Stdin})
		}
	}
	d.program()
}

func (d *description) log(keys ...string) string {
	name := d.get(keys...)
	return d.plan.LogName(name.At, d.job.WorkDir, d.fromStart(name.Text))
}

// fromStart makes an absolute path into the job's folder a relative one.
func (d *description) fromStart(path string) string {
	if _, inside := draft.Below(d.job.Folder, path); inside {
		path, _ = filepath.Rel(filepath.Join(d.job.Folder, d.job.WorkDir), path)
	}
	return path
}

// place says where a file is in the task's directory.
func (d *description) place(source string) string {
	if below, inside := draft.Below(d.job.Along, d.plan.Abs(source)); inside {
		return below
	}
	return filepath.Join(d.job.WorkDir, filepath.Base(source))
}

// sharesFiles reports whether the job counts on a file system that it shares with the submitter.
func (d *description) sharesFiles(start string) bool {
	switch transfer := strings.ToLower(d.get("shouldtransferfiles").Text); {
	case transfer == "no":
		return true
	case transfer == "yes" || d.commands["transferinputfiles"]+d.commands["transferoutputfiles"]+d.commands["transferoutputremaps"] != "":
		return false
	}
	return slices.ContainsFunc(d.job.Command, func(word string) bool {
		path := draft.Join(start, strings.ReplaceAll(word[strings.IndexByte(word, '=')+1:], job.TaskPlaceholder, "0"))
		return exists(path) && path != start && !draft.IsSystem(path)
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// share takes the folder along, as a script does.
func (d *description) share() {
	j := d.job
	j.Along, j.ReturnChanged = j.Folder, true
	for _, word := range j.Command {
		if path := word[strings.IndexByte(word, '=')+1:]; filepath.IsAbs(path) && !draft.IsSystem(path) {
			j.Paths = append(j.Paths, draft.Mention{At: d.get("arguments", "args").At, Text: filepath.Clean(path)})
		}
	}
}

// list parts names at commas.
func list(text string) (names []string) {
	for name := range strings.SplitSeq(strings.Trim(text, `"`), ",") {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func (d *description) inputs(names draft.Mention, start string) error {
	j, preserve := d.job, d.truth("preserverelativepaths", false)
	for _, name := range list(names.Text) {
		name, err := draft.Local(name)
		if err != nil {
			return err
		}
		source := draft.Join(start, name)
		switch {
		case preserve && filepath.IsLocal(name):
			j.Sends = append(j.Sends, draft.Send{At: names.At, Source: source, Path: filepath.Join(j.WorkDir, name)})
		case strings.HasSuffix(name, "/"): // the folder's entries, and not the folder
			entries, err := os.ReadDir(source)
			if err != nil {
				return fmt.Errorf("cannot use the input %s: %w", name, errors.Unwrap(err))
			}
			for _, entry := range entries {
				j.Sends = append(j.Sends, draft.Send{At: names.At, Source: filepath.Join(source, entry.Name()), Path: filepath.Join(j.WorkDir, entry.Name())})
			}
		default:
			j.Sends = append(j.Sends, draft.Send{At: names.At, Source: source, Path: d.place(source)})
		}
	}
	return nil
}

func (d *description) outputs(names draft.Mention) error {
	j, preserve := d.job, d.truth("preserverelativepaths", false)
	for _, name := range list(names.Text) {
		if !preserve && strings.HasSuffix(name, "/") {
			d.plan.Warn(names.At, "%s comes back as a folder, and not as its entries", name)
		}
		if name = filepath.Clean(name); !preserve && name != filepath.Base(name) {
			j.Renames = append(j.Renames, draft.Move{From: name, To: filepath.Base(name)})
			name = filepath.Base(name)
		}
		j.Outputs = append(j.Outputs, filepath.Join(j.WorkDir, name))
	}
	return nil
}

func (d *description) remaps(pairs draft.Mention) error {
	j := d.job
	for pair := range strings.SplitSeq(strings.Trim(pairs.Text, `"`), ";") {
		from, to, found := strings.Cut(pair, "=")
		if from, to = strings.TrimSpace(from), d.fromStart(strings.TrimSpace(to)); from == "" {
			continue
		}
		if strings.HasSuffix(to, "/") {
			to += filepath.Base(from)
		}
		place := draft.Join(j.WorkDir, to)
		if !found || !filepath.IsLocal(place) || strings.Contains(to, "://") {
			return fmt.Errorf("%s cannot be sent to %q; write NAME = PATH, with a path below the submit folder", from, to)
		}
		if i := slices.IndexFunc(j.Renames, func(m draft.Move) bool { return m.From == from || m.To == from }); i >= 0 {
			from, j.Renames[i].To = j.Renames[i].To, to
		} else {
			j.Renames = append(j.Renames, draft.Move{From: from, To: to})
		}
		if i := slices.Index(j.Outputs, filepath.Join(j.WorkDir, from)); i >= 0 {
			j.Outputs[i] = place
		} else if d.commands["transferoutputfiles"] == "" {
			j.Outputs = append(j.Outputs, place)
		}
	}
	return nil
}

func (d *description) program() {
	j, executable := d.job, d.get("executable")
	name, sent := executable.Text, d.truth("transferexecutable", true)
	source := draft.Join(d.folder, name)
	switch {
	case name == "":
		d.fail(j.At.Errorf("there is no executable; add a line like executable = run.sh above this one"))
	case strings.Contains(name, "$$("):
		d.fail(executable.At.Wrap(d.platforms(executable.At, source)))
		name = "./" + machineValue().ReplaceAllString(filepath.Base(name), "$1")
	case draft.IsSystem(name) || j.Container.Text != "" && (!sent || !exists(source) && !j.Varies(name)):
	case !sent && filepath.IsAbs(name):
		j.NeedPath(name)
	default:
		name = d.sendProgram(executable.At, source, d.place(source))
	}
	j.Command = append([]string{name}, j.Command...)
}

func (d *description) sendProgram(at draft.Place, source, place string) string {
	j := d.job
	j.Sends = slices.DeleteFunc(j.Sends, func(send draft.Send) bool { return send.Source == source && send.Path == place })
	j.Sends = append(j.Sends, draft.Send{At: at, Source: source, Path: place, Program: true})
	return j.Call(place)
}

var machineValue = draft.Pattern(`(?i)\$\$\((opsys|arch)\)`)

// platforms sends the programs that a name like sim.$$(OpSys).$$(Arch) stands for.
func (d *description) platforms(at draft.Place, pattern string) error {
	for _, arch := range [...]string{"X86_64", "aarch64", "AARCH64", "ppc64le", "INTEL"} {
		source := machineValue().ReplaceAllStringFunc(pattern, func(use string) string {
			if strings.EqualFold(use, "$$(arch)") {
				return arch
			}
			return "LINUX"
		})
		if exists(source) {
			d.job.Programs = append(d.job.Programs, job.Program{OS: "linux", Arch: draft.Arch(arch), Path: d.sendProgram(at, source, d.place(source))})
		}
	}
	if len(d.job.Programs) == 0 {
		return fmt.Errorf("no file fits %s; only $$(OpSys) and $$(Arch) are filled, with names like LINUX and X86_64", pattern)
	}
	return nil
}
