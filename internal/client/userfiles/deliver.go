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

// Delivery is one task's outputs on their way into the folder that its job was submitted from.
type Delivery struct {
	Folder  string `json:"folder"`
	Outputs string `json:"outputs"` // a CID
	// Submitted is when the job took its copy of the folder. What has changed since is not overwritten.
	Submitted time.Time `json:"submitted"`
	// Task names this task, and Follows those whose files it may replace, as it may its own.
	Task    string   `json:"task"`
	Follows []string `json:"follows,omitempty"`
	// Declared are the patterns of the outputs. With Changed, any file may come.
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

// Receipt is what became of a Delivery.
type Receipt struct {
	Warnings []string `json:"warnings,omitempty"`
	Error    string   `json:"error,omitempty"`
}

// Write unpacks the outputs from their stream. It must run as the job's owner, and may be repeated.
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

// Send writes a delivery for Serve to read.
func (d *Delivery) Send(w io.Writer, stream io.Reader) error {
	if err := json.NewEncoder(w).Encode(d); err != nil {
		return err
	}
	chunks := httputil.NewChunkedWriter(w)
	_, err := io.Copy(chunks, stream)
	return cmp.Or(err, chunks.Close())
}

// Serve writes the deliveries that a peer of another account sends, and answers each with its Receipt.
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
