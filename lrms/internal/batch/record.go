package batch

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"forage/internal/wholefile"
	"forage/lrms"
)

// record is what the driver keeps of a worker. The exported fields are stored on disk, before the submit. Anyone
// can give a batch job any name, so a job counts as this site's only if its owner is the Account of a record.
type record struct {
	Account string `json:"account"`
	// ID is empty until the batch system has told it.
	ID        string `json:"id,omitempty"`
	Cancelled bool   `json:"cancelled,omitempty"`

	// submitting says that a submit is under way.
	submitting bool
	// submittedAt is when the submit returned. A query that began earlier proves no absence.
	submittedAt time.Time
	// seenAt is when the batch system last gave the ID for this job.
	seenAt time.Time
	// cancelSentAt is when the batch system last accepted to cancel the job.
	cancelSentAt time.Time
	// finished says that the job has ended and that nothing remains in the queue to cancel.
	finished bool
	// last is the job's state in the most recent query that listed it.
	last lrms.Worker
	// missingSince is when the job was first absent from a query.
	missingSince time.Time
}

const recordSuffix = ".json"

func loadRecords(dir string) (map[string]*record, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	records := map[string]*record{}
	for _, entry := range entries {
		tag, ok := strings.CutSuffix(entry.Name(), recordSuffix)
		if !ok || !validTag(tag) {
			continue
		}
		path, r := filepath.Join(dir, entry.Name()), &record{submittedAt: time.Now()}
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, r)
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w; remove it, and cancel the batch job whose name ends in %s", path, err, tag)
		}
		records[tag] = r
	}
	return records, nil
}

func (d *Driver) recordPath(tag string) string { return filepath.Join(d.dir, tag+recordSuffix) }

func (d *Driver) store(tag string, r *record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := wholefile.Write(d.recordPath(tag), data, 0o600); err != nil {
		return fmt.Errorf("record worker %s: %w", tag, err)
	}
	d.records[tag] = r
	return nil
}

// forget removes all that is kept of a worker. If it cannot, the next List tries again.
func (d *Driver) forget(tag string) {
	if d.traits.Spools && os.RemoveAll(string(d.spool(tag))) != nil {
		return
	}
	if err := os.Remove(d.recordPath(tag)); err == nil || errors.Is(err, fs.ErrNotExist) {
		delete(d.records, tag)
	}
}
