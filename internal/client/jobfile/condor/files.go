package condor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// files sets the job's inputs, outputs, logs and program. The task's directory mirrors the submit folder, and the job
// starts in its initialdir there. So the files that the job writes come back to where HTCondor would put them.
func (d *description) files(isLocal bool) {
	j := d.job
	start := draft.Join(d.folder, d.get("initialdir", "iwd").Text)
	j.Folder = d.plan.Folder
	if below, inside := draft.Below(d.plan.Folder, d.plan.Abs(start)); !inside {
		j.Folder = d.plan.Abs(start)
	} else if below != "." {
		j.WorkDir = below
	}
	j.Stdout, j.Stderr = d.log("output", "stdout"), d.log("error", "stderr")
	d.get("whentotransferoutput") // this marks the command as used, so it gives no warning
	if isLocal || d.sharesFiles(start) {
		d.sendFolder()
	} else {
		d.ifSet(func(list draft.Mention) error { return d.inputs(list, start) }, "transferinputfiles")
		d.ifSet(func(list draft.Mention) error { return d.inputs(list, start) }, "publicinputfiles")
		j.ReturnChanged = d.get("transferoutputfiles").Text == ""
		d.ifSet(d.outputs, "transferoutputfiles")
		d.ifSet(d.remaps, "transferoutputremaps")
	}
	if destination := d.get("outputdestination"); destination.Text != "" {
		d.fail(d.outputDestination(destination))
	}
	if input := d.get("input", "stdin"); draft.IsOnServer(input.Text) {
		j.Stdin = d.stageIn(input)
	} else if input.Text != "" && input.Text != os.DevNull {
		source := draft.Join(start, input.Text)
		j.Stdin = d.place(source)
		if !j.Brings(j.Stdin) {
			j.Sends = append(j.Sends, draft.Send{At: input.At, Source: source, Path: j.Stdin})
		}
	}
	d.program()
	d.unpackOutputs()
}

func (d *description) log(keys ...string) string {
	name := d.get(keys...)
	if !draft.IsOnServer(name.Text) {
		return d.plan.LogName(name.At, d.job.WorkDir, d.fromStart(draft.WithoutFileScheme(name.Text)))
	}
	place, err := d.plan.LogToURL(d.job, name.At, plainURL(name.Text))
	d.fail(err)
	return place
}

// stageIn makes an input of a URL, and returns its path.
func (d *description) stageIn(url draft.Mention) string {
	place, err := d.plan.StageIn(d.job, url.At, plainURL(url.Text), "")
	d.fail(err)
	return place
}

// fromStart makes an absolute path inside the job's folder relative to the folder in which the job starts. It returns
// any other path as it is.
func (d *description) fromStart(path string) string {
	if _, inside := draft.Below(d.job.Folder, path); inside {
		path, _ = filepath.Rel(filepath.Join(d.job.Folder, d.job.WorkDir), path)
	}
	return path
}

// place returns the path that a local file has in the task's directory.
func (d *description) place(source string) string {
	if below, inside := draft.Below(d.job.SentFolder, d.plan.Abs(source)); inside {
		return below
	}
	return filepath.Join(d.job.WorkDir, filepath.Base(source))
}

// sharesFiles reports whether the job relies on a file system that it shares with the submitter. If the file does not
// say, an argument that names an existing file is taken as the sign.
func (d *description) sharesFiles(start string) bool {
	listsFiles := d.commands["transferinputfiles"]+d.commands["transferoutputfiles"]+d.commands["transferoutputremaps"]+
		d.commands["outputdestination"] != ""
	switch transfer := strings.ToLower(d.get("shouldtransferfiles").Text); {
	case transfer == "no":
		return true
	case transfer == "yes" || listsFiles:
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

// sendFolder makes the job take its whole folder along, as a script does.
func (d *description) sendFolder() {
	j := d.job
	j.SentFolder, j.ReturnChanged = j.Folder, true
	at := d.defined[cmp.Or(d.commands["arguments"], d.commands["args"])].at
	for _, word := range j.Command {
		if path := word[strings.IndexByte(word, '=')+1:]; filepath.IsAbs(path) && !draft.IsSystem(path) {
			j.Uses = append(j.Uses, draft.Use{At: at, Path: filepath.Clean(path)})
		}
	}
}

// list splits a list of names at its commas.
func list(text string) (names []string) {
	for name := range strings.SplitSeq(strings.Trim(text, `"`), ",") {
		name = strings.TrimSpace(name)
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}

func (d *description) inputs(names draft.Mention, start string) error {
	j, preserve := d.job, d.truth("preserverelativepaths", false)
	for _, name := range list(names.Text) {
		if draft.IsOnServer(name) {
			d.stageIn(draft.Mention{At: names.At, Text: name})
			continue
		}
		name, err := draft.Local(name)
		if err != nil {
			return err
		}
		source := draft.Join(start, name)
		switch {
		case preserve && filepath.IsLocal(name):
			j.Sends = append(j.Sends, draft.Send{At: names.At, Source: source, Path: filepath.Join(j.WorkDir, name)})
		case strings.HasSuffix(name, "/"): // a final slash sends the folder's entries, and not the folder itself
			entries, err := os.ReadDir(source)
			if err != nil {
				return fmt.Errorf("cannot use the input %s: %w", name, errors.Unwrap(err))
			}
			for _, entry := range entries {
				j.Sends = append(j.Sends, draft.Send{
					At: names.At, Source: filepath.Join(source, entry.Name()), Path: filepath.Join(j.WorkDir, entry.Name()),
				})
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
			d.plan.Warn(names.At, "the entries of %s come back, and so does all else that the job writes; "+
				"drop the / to get only the folder", name)
			d.unpacked, j.ReturnChanged = append(d.unpacked, name), true
			continue
		}
		name = filepath.Clean(name)
		if !preserve && name != filepath.Base(name) {
			j.Renames = append(j.Renames, draft.Move{From: name, To: filepath.Base(name)})
			name = filepath.Base(name)
		}
		j.Outputs = append(j.Outputs, filepath.Join(j.WorkDir, name))
	}
	return nil
}

// unpackOutputs has the entries of some folders copied to where the job starts, once it has ended.
func (d *description) unpackOutputs() {
	for _, folder := range d.unpacked {
		const script = `from=$1; shift; "$@"; code=$?; [ -d "$from" ] && cp -Rp -- "$from". .; exit $code`
		d.job.Command = append([]string{"sh", "-c", script, "sh", folder}, d.job.Command...)
	}
	if len(d.unpacked) > 0 && len(d.job.Programs) > 0 {
		d.fail(d.job.At.Errorf("a job with a program for each platform cannot return a folder's entries; drop the final /"))
	}
}

// remaps reads transfer_output_remaps, which gives outputs new names when they come back.
func (d *description) remaps(pairs draft.Mention) error {
	j := d.job
	for pair := range strings.SplitSeq(strings.Trim(pairs.Text, `"`), ";") {
		from, to, found := strings.Cut(pair, "=")
		from, to = strings.TrimSpace(from), d.fromStart(draft.WithoutFileScheme(strings.TrimSpace(to)))
		if from == "" {
			continue
		} else if draft.IsOnServer(to) {
			d.fail(d.plan.AddURLOutput(j, pairs.At, d.returnedAs(from), plainURL(to)))
			continue
		}
		if strings.HasSuffix(to, "/") {
			to += filepath.Base(from)
		}
		place := draft.Join(j.WorkDir, to)
		if !found || !filepath.IsLocal(place) {
			return fmt.Errorf("%s cannot be sent to %q; write NAME = PATH, with a URL or a path below the submit folder", from, to)
		}
		if i := slices.IndexFunc(j.Renames, func(m draft.Move) bool { return m.From == from || m.To == from }); i >= 0 {
			from, j.Renames[i].To = j.Renames[i].To, to
		} else {
			j.Renames = append(j.Renames, draft.Move{From: from, To: to})
		}
		if i := slices.Index(j.Outputs, filepath.Join(j.WorkDir, from)); i >= 0 {
			j.Outputs[i] = place
		} else if j.ReturnChanged {
			j.Outputs = append(j.Outputs, place)
		}
	}
	return nil
}

// returnedAs returns the path in the task's directory under which an output comes back.
func (d *description) returnedAs(name string) string {
	if i := slices.IndexFunc(d.job.Renames, func(m draft.Move) bool { return m.From == name }); i >= 0 {
		name = d.job.Renames[i].To
	}
	return filepath.Join(d.job.WorkDir, name)
}

func (d *description) program() {
	j, executable := d.job, d.get("executable")
	name, sent := executable.Text, d.truth("transferexecutable", true)
	source := draft.Join(d.folder, name)
	switch {
	case name == "" && d.get("shell").Text != "":
		j.Command = []string{"/bin/sh", "-c", d.get("shell").Text}
		return
	case name == "":
		d.fail(j.At.Errorf("there is no executable; add a line like executable = run.sh above this one"))
	case draft.IsOnServer(name):
		var err error
		name, err = d.plan.StageProgram(j, executable.At, plainURL(name))
		d.fail(err)
	case strings.Contains(name, "$$("):
		d.fail(executable.At.Wrap(d.platforms(executable.At, source)))
		name = "./" + machineValue().ReplaceAllString(filepath.Base(name), "$1")
	case draft.IsSystem(name) || j.Container.Text != "" && (!sent || !exists(source) && !j.Varies(name)):
		// The site or the container has the program.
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

// platforms sends a program for each platform for which a name like sim.$$(OpSys).$$(Arch) matches a file.
func (d *description) platforms(at draft.Place, pattern string) error {
	for _, arch := range [...]string{"X86_64", "aarch64", "AARCH64", "ppc64le", "INTEL"} {
		source := machineValue().ReplaceAllStringFunc(pattern, func(use string) string {
			if strings.EqualFold(use, "$$(arch)") {
				return arch
			}
			return "LINUX"
		})
		if exists(source) {
			path := d.sendProgram(at, source, d.place(source))
			d.job.Programs = append(d.job.Programs, job.Program{OS: "linux", Arch: draft.Arch(arch), Path: path})
		}
	}
	if len(d.job.Programs) == 0 {
		return fmt.Errorf("no file fits %s; only $$(OpSys) and $$(Arch) are filled, with names like LINUX and X86_64", pattern)
	}
	return nil
}
