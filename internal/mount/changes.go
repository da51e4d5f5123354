package mount

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"forage/internal/wire"
)

// MaxChanges bounds what one task can bring back, and so the memory of a delivery.
const MaxChanges = 500_000

// ManifestPath is the input that holds the Manifest of a submit folder. A worker removes it before the task starts.
const ManifestPath = ".forage-manifest"

// Change says what became of one path. The Entry's Name is that path. It is absolute if it lies in a mount, and is
// otherwise relative to the submit folder, whose files travel as the task's outputs.
type Change struct {
	Entry   `cbor:"1,keyasint"`
	Removed bool `cbor:"2,keyasint,omitempty"`
	// Base, if set, is what the task found there. Only that may be replaced or removed.
	Base *Base `cbor:"3,keyasint,omitempty"`
	// From, if set, is the file of the same mount that has the content, at the Entry's Version.
	From string `cbor:"4,keyasint,omitempty"`
	// Rewritten says that the task wrote into the file that it found, and did not put another in its place.
	Rewritten bool `cbor:"5,keyasint,omitempty"`
}

// Base identifies a file as a task found it. One from a submit folder has no Version.
type Base struct {
	Size     int64  `cbor:"1,keyasint,omitempty"`
	Modified int64  `cbor:"2,keyasint,omitempty"`
	Version  uint64 `cbor:"3,keyasint,omitempty"`
}

// AsBase identifies an entry.
func (e *Entry) AsBase() *Base { return &Base{e.Size, e.Modified, e.Version} }

// InMount reports whether the change lies in a mount.
func (c *Change) InMount() bool { return strings.HasPrefix(c.Name, "/") }

// Carried reports whether the file's bytes follow the list of changes.
func (c *Change) Carried() bool {
	return c.InMount() && !c.Removed && c.Mode.IsRegular() && c.From == ""
}

// Written is a Change at the lender. Open is set if the change is Carried.
type Written struct {
	Change
	Open func() (io.ReadCloser, error)
}

// SortChanges puts each folder before what it holds, as WriteChanges needs.
func SortChanges(all []Written) {
	slices.SortFunc(all, func(a, b Written) int { return strings.Compare(a.Name, b.Name) })
}

// WriteChanges writes a list of changes, and then the bytes of those that are carried.
func WriteChanges(w io.Writer, all []Written) error {
	to := bufio.NewWriterSize(w, 64<<10) // it keeps the first error for Flush
	for i := range all {
		_ = wire.Write(to, all[i].Change)
	}
	_ = wire.Write(to, Change{})
	for i := range all {
		if !all[i].Carried() || all[i].Size == 0 {
			continue
		}
		content, err := all[i].Open()
		if err != nil {
			return err
		}
		_, err = io.CopyN(to, content, all[i].Size)
		if err = errors.Join(err, content.Close()); err != nil {
			return err
		}
	}
	return to.Flush()
}

// ReadChanges reads the list that WriteChanges wrote, and leaves the reader at the first carried byte.
func ReadChanges(r *bufio.Reader) (all []Change, err error) {
	const maxChangeBytes, maxListBytes = 16 << 10, 64 << 20
	valid := func(name string) bool { return ValidPath(strings.TrimPrefix(name, "/")) }
	for listBytes := 0; ; {
		c, err := wire.Read[Change](r, maxChangeBytes)
		listBytes += len(c.Name) + len(c.From) + len(c.Target)
		switch {
		case err != nil:
			return nil, fmt.Errorf("the list of the task's changes is damaged: %w", err)
		case c.Name == "":
			return all, nil
		case len(all) == MaxChanges || listBytes > maxListBytes:
			return nil, fmt.Errorf("the task has changed over %d files; pack them into an archive", len(all))
		case !valid(c.Name) || c.From != "" && !valid(c.From) || c.Size < 0 || len(all) > 0 && c.Name <= all[len(all)-1].Name:
			return nil, fmt.Errorf("the list of the task's changes is damaged at %.200q", c.Name)
		}
		all = append(all, c)
	}
}

// EncodeManifest returns the manifest of a submit folder. It has what the folder's parts cannot hold, which is the time of
// each entry and the links that lead out of the folder.
func EncodeManifest(entries []Entry) []byte { return Pack(wire.Marshal(entries), nil).Data }

// DecodeManifest is the inverse of EncodeManifest.
func DecodeManifest(data []byte) (entries []Entry, err error) {
	plain, err := decoder().DecodeAll(data, nil)
	if err == nil {
		entries, err = wire.Unmarshal[[]Entry](plain)
	}
	if err != nil || slices.ContainsFunc(entries, func(e Entry) bool { return !ValidPath(e.Name) }) {
		return nil, errors.New("the manifest of the submit folder is damaged; submit the job again")
	}
	return entries, nil
}
