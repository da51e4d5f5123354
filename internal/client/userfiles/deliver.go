package userfiles

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http/httputil"
	"os"
	"path"
	"slices"
	"time"

	"forage/internal/files"
	"forage/job"
)

// Delivery describes one task's outputs, which are to be written into the folder that its job was submitted from.
type Delivery struct {
	Folder string `json:"folder"`
	// Outputs is the CID of the task's outputs.
	Outputs string `json:"outputs"`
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
}

// NewDelivery describes the outputs of a task of a job that has a Folder.
func NewDelivery(id job.ID, spec *job.Spec, submitted time.Time, task int, outputs string) *Delivery {
	name := func(id job.ID, task int) string { return fmt.Sprintf("%s_%d", id, task) }
	d := &Delivery{Folder: spec.Folder, Outputs: outputs, Submitted: submitted, Task: name(id, task), Changed: spec.ReturnChanged}
	if copied := time.UnixMilli(spec.CopiedAt); spec.CopiedAt > 0 && copied.Before(submitted) {
		d.Submitted = copied
	}
	for _, pattern := range slices.Concat(spec.Outputs, []string{spec.Stdout, spec.Stderr}) {
		if pattern != "" {
			d.Declared = append(d.Declared, path.Clean(spec.Fill(pattern, task)))
		}
	}
	for _, awaited := range spec.Awaits() {
		d.Follows = append(d.Follows, name(awaited, 0), name(awaited, task))
	}
	return d
}

// Receipt says how a Delivery went.
type Receipt struct {
	Warnings []string `json:"warnings,omitempty"`
	Error    string   `json:"error,omitempty"`
}

// Write unpacks the outputs from their stream into a temporary folder, and then moves them into place. It must run as
// the job's owner. It is safe to repeat, as after a crash.
func (d *Delivery) Write(stream io.Reader) (receipt Receipt) {
	root, err := os.OpenRoot(d.Folder)
	if err != nil {
		return Receipt{Error: err.Error()}
	}
	defer root.Close()
	m := &merger{Delivery: d, root: root, from: ".forage-" + rand.Text()}
	if err = files.Unpack(stream, d.Outputs, root, m.from); err == nil {
		err = m.merge(".")
	}
	if err = cmp.Or(err, root.RemoveAll(m.from)); err != nil {
		_ = root.RemoveAll(m.from)
		receipt.Error = err.Error()
	}
	receipt.Warnings = m.warnings
	return receipt
}

// Send writes the delivery and its stream in the form that Serve reads: a line of JSON, and then HTTP's chunked
// encoding.
func (d *Delivery) Send(w io.Writer, stream io.Reader) error {
	if err := json.NewEncoder(w).Encode(d); err != nil {
		return err
	}
	chunks := httputil.NewChunkedWriter(w)
	_, err := io.Copy(chunks, stream)
	return cmp.Or(err, chunks.Close())
}

// Serve reads deliveries from a peer that runs under another account. It writes each one, and answers with its
// Receipt.
func Serve(from io.Reader, to io.Writer) error {
	in := bufio.NewReader(from)
	for {
		line, err := in.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		var d Delivery
		if err = cmp.Or(err, json.Unmarshal(line, &d)); err != nil {
			return err
		}
		stream := httputil.NewChunkedReader(in)
		receipt := d.Write(stream)
		_, err = io.Copy(io.Discard, stream)
		if err = cmp.Or(err, json.NewEncoder(to).Encode(receipt)); err != nil {
			return err
		}
	}
}
