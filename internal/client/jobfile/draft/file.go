package draft

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"forage/internal/client/remote"
)

const maxFileBytes = 64 << 20

// Place is a line of a file. Line 0 means the file as a whole, and the zero value means the command line.
type Place struct {
	File string
	Line int
}

// Errorf returns an error that begins with the place, as in "job.sh:3: ...".
func (p Place) Errorf(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	switch {
	case p.File == "":
		return err
	case p.Line == 0:
		return fmt.Errorf("%s: %w", p.File, err)
	}
	return fmt.Errorf("%s:%d: %w", p.File, p.Line, err)
}

// Wrap is Errorf for an error that may be nil.
func (p Place) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return p.Errorf("%w", err)
}

// File is a job file whose text has been made uniform: it has no byte-order mark, and its lines end in a newline
// alone.
type File struct {
	Name, Text string
	// Converted says that Text differs from the bytes in the file.
	Converted bool
	// IsMadeUp says that there is no such file.
	IsMadeUp bool
}

// At returns the place of a line, counted from 1.
func (f *File) At(line int) Place { return Place{f.Name, line} }

// Open reads a text file. It accepts a byte-order mark, UTF-16, and the line ends of Windows and of old Macs.
func Open(name string) (*File, error) {
	if err := remote.RefuseAsPath(name, "read as a job file or a table"); err != nil {
		return nil, err
	}
	var data []byte
	file, err := os.Open(name)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read %s: %w", name, cause.Err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is over %d MiB, so it cannot be the right file", name, maxFileBytes>>20)
	}
	return Decode(name, data)
}

// Decode is Open for bytes that are already in memory.
func Decode(name string, data []byte) (*File, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	text := string(decoded)
	if err != nil || strings.ContainsRune(text, 0) {
		return nil, fmt.Errorf("%s is not text; save it as plain text in UTF-8 or, if it is a program, put -- before it", name)
	}
	if strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r\n", "\n") // a \r by itself stays, because it may be data in a script
	} else {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	if strings.TrimSpace(text) == "" {
		return nil, fmt.Errorf("%s is empty; if it was being saved or copied, get it again", name)
	}
	return &File{Name: name, Text: text, Converted: text != string(data)}, nil
}
