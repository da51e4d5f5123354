package userfiles

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http/httputil"
	"path"
	"slices"
	"time"

	"github.com/moby/patternmatcher"

	"forage/identity"
	"forage/internal/client/remote"
	"forage/internal/mount"
	"forage/internal/mount/serve"
	"forage/job"
)

// Delivery describes what one task has returned, which is to be written into its job's folder and mounts.
type Delivery struct {
	Folder string `json:"folder"`
	// Outputs and Changes are CIDs, as in the task's outcome. Either may be empty.
	Outputs string `json:"outputs"`
	Changes string `json:"changes,omitempty"`
	// World has the job's HomeFolder and its Mounts, of which only those that this delivery writes are Writable.
	job.World
	// SubmitFolder and Linked are those of the job's Origin.
	SubmitFolder string   `json:"submit_folder,omitempty"`
	Linked       []string `json:"linked,omitempty"`
	OfArray      bool     `json:"of_array,omitempty"`
	// Writer sets this delivery's temporary files apart from those of the peer, which may write the same task just now.
	Writer string `json:"writer,omitempty"`
	// Submitted is when the job took its copy of the folder. A file that has changed since then is not overwritten.
	Submitted time.Time `json:"submitted"`
	// Task names this task, as JOB_INDEX. It may replace the files that it delivered itself, and those of the tasks
	// in Follows.
	Task    string   `json:"task"`
	Follows []string `json:"follows,omitempty"`
	// Declared has the patterns of the job's outputs. If Changed is set, the job returns whatever it changed, so
	// other files are accepted too.
	Declared []string `json:"declared,omitempty"`
	Changed  bool     `json:"changed,omitempty"`
	// Elsewhere has the patterns of the outputs that go to URLs, and so not to the folder.
	Elsewhere []string `json:"elsewhere,omitempty"`
	// Untrusted says that a task at another site has chosen Declared, so naming a file there grants nothing special.
	Untrusted bool `json:"untrusted,omitempty"`
}

// Returned is what a task has returned, and from which site.
type Returned struct {
	Task             int
	Site             identity.Site
	Outputs, Changes string
	// BoundAt tells whether the task had its job's files from before a refresh, or from after. Without a refresh it may be zero.
	BoundAt time.Time
}

// NewDelivery describes what a task of a job has returned. A site writes to no mount that it was not allowed to read.
func NewDelivery(id job.ID, spec *job.Spec, submitted time.Time, returned Returned) *Delivery {
	task := returned.Task
	d := &Delivery{
		Folder: spec.Folder, Outputs: returned.Outputs, Changes: returned.Changes, Submitted: submitted, Task: mount.TaskName(id, task),
		Changed: spec.ReturnChanged, OfArray: spec.Array.Count() > 1, Untrusted: spec.Confined && spec.Parent != "",
		World: job.World{Mounts: slices.Clone(spec.Mounts), HomeFolder: spec.HomeFolder},
	}
	if origin := spec.Origin; origin != nil {
		d.SubmitFolder = origin.Folder
		d.Linked = origin.Linked
	}
	d.Spare(func(m *job.Mount) bool { return len(m.Sites) > 0 && !returned.Site.In(m.Sites) })
	if copied := time.UnixMilli(spec.CopiedAt); spec.CopiedAt > 0 && copied.Before(submitted) {
		d.Submitted = copied
	}
	if refreshed := time.UnixMilli(spec.RefreshedAt); spec.RefreshedAt > 0 && returned.BoundAt.After(refreshed) {
		d.Submitted = refreshed
	}
	d.Declared = declaredOutputs(spec, task)
	for _, destination := range spec.Destinations {
		d.Elsewhere = append(d.Elsewhere, path.Clean(spec.Fill(destination.Path, task)))
	}
	if spec.InParentsFolder {
		d.Follows = append(d.Follows, mount.TaskName(spec.Parent, 0))
	}
	if spec.InParentsFolder && spec.Confined { // a lender may have chosen these names, so they grant nothing
		d.Declared = nil
	}
	for _, awaited := range spec.Awaits() {
		d.Follows = append(d.Follows, mount.TaskName(awaited, 0), mount.TaskName(awaited, task))
	}
	return d
}

func declaredOutputs(spec *job.Spec, task int) (patterns []string) {
	for _, pattern := range slices.Concat(spec.Outputs, []string{spec.Stdout, spec.Stderr}) {
		if pattern != "" {
			patterns = append(patterns, path.Clean(spec.Fill(pattern, task)))
		}
	}
	return patterns
}

// Spare keeps the delivery from writing to some mounts.
func (d *Delivery) Spare(spared func(*job.Mount) bool) {
	for i := range d.Mounts {
		d.Mounts[i].Writable = d.Mounts[i].Writable && !spared(&d.Mounts[i])
	}
}

// Files lists the CIDs of the streams that the delivery reads, in order.
func (d *Delivery) Files() []string {
	return slices.DeleteFunc([]string{d.Changes, d.Outputs}, func(cid string) bool { return cid == "" })
}

// Receipt says how a Delivery or an Upload went.
type Receipt struct {
	Warnings []string `json:"warnings,omitempty"`
	Error    string   `json:"error,omitempty"`
	// Uploaded counts the files that are at their URLs, and Passing says that another try may get further.
	Uploaded int64 `json:"uploaded,omitempty"`
	Passing  bool  `json:"passing,omitempty"`
}

// Write writes the files from the streams of Files, which follow each other. It must run as the job's owner. It is safe to
// repeat, as after a crash.
func (d *Delivery) Write(streams io.Reader) Receipt {
	buffered := bufio.NewReader(streams)
	return d.WriteFrom(func(_ string, use func(io.Reader) error) error { return use(buffered) })
}

// WriteFrom is like Write, but calls a function for each stream.
func (d *Delivery) WriteFrom(withStream func(cid string, use func(io.Reader) error) error) (receipt Receipt) {
	m := &merger{
		Delivery: d, folders: &folders{open: map[string]*folder{}, made: map[string]bool{}, aside: map[string]string{}},
		asFound: map[string]fs.FileInfo{}, held: map[string]string{}, arrived: map[string]bool{},
		spared: map[string]bool{}, refusedLinks: map[string]bool{},
		omitted: map[string]*patternmatcher.PatternMatcher{},
	}
	defer m.folders.closeAll()
	var err error
	if d.Changes != "" {
		err = withStream(d.Changes, m.takeChanges)
	} else if d.SubmitFolder != "" {
		m.warn("the site that ran the task has an older Forage, which keeps neither the times of files nor their deletion")
	}
	if err == nil && d.Outputs != "" {
		err = withStream(d.Outputs, m.takeOutputs)
	}
	if err == nil {
		err = m.finish()
	}
	err = cmp.Or(err, m.releaseMarkers(err == nil))
	if err != nil {
		receipt.Error = err.Error()
	}
	receipt.Warnings = m.warnings
	return receipt
}

// Send writes the delivery and its stream in the form that Serve reads: a line of JSON, and then HTTP's chunked
// encoding.
func (d *Delivery) Send(w io.Writer, stream io.Reader) error {
	return errand{Delivery: *d}.send(w, stream)
}

// Send is like Delivery.Send.
func (u *Upload) Send(w io.Writer, stream io.Reader) error { return errand{Upload: u}.send(w, stream) }

func (e errand) send(w io.Writer, stream io.Reader) error {
	if err := json.NewEncoder(w).Encode(e); err != nil {
		return err
	}
	chunks := httputil.NewChunkedWriter(w)
	_, err := io.Copy(chunks, stream)
	return cmp.Or(err, chunks.Close())
}

// errand is one line of what a peer sends. Mounts are served by the same command as deliveries, because sites have a
// sudoers rule that names it.
type errand struct {
	Delivery
	// Upload, if set, takes the place of the delivery.
	Upload *Upload `json:"upload,omitempty"`
	// ServeExcept, if set, turns the connection into one for package mount. It has the paths that are never served.
	ServeExcept []string `json:"serve_except,omitempty"`
}

// AskToServeMounts has Serve answer requests for mounts from now on.
func AskToServeMounts(w io.Writer, hidden []string) error {
	return json.NewEncoder(w).Encode(errand{ServeExcept: hidden})
}

// Serve reads deliveries from a peer that runs under another account. It writes each one, and answers with its
// Receipt. If it is asked to, it serves mounts instead.
func Serve(ctx context.Context, from io.Reader, to io.WriteCloser) error {
	in := bufio.NewReader(from)
	var servers remote.Client
	defer servers.Close()
	for {
		line, err := in.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		var d errand
		if err = cmp.Or(err, json.Unmarshal(line, &d)); err != nil {
			return err
		}
		if len(d.ServeExcept) > 0 {
			mount.Serve(ctx, in, to, serve.New(d.ServeExcept), nil)
			return nil
		}
		stream := httputil.NewChunkedReader(in)
		var receipt Receipt
		if d.Upload != nil {
			receipt = d.Upload.Write(ctx, &servers, stream)
		} else {
			receipt = d.Write(stream)
		}
		_, err = io.Copy(io.Discard, stream)
		if err = cmp.Or(err, json.NewEncoder(to).Encode(receipt)); err != nil {
			return err
		}
	}
}
