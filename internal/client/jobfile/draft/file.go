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
)

const maxFileBytes = 64 << 20

// Place is a line of a file. The zero value is the command line.
type Place struct {
	File string
	Line int
}

// Errorf puts the place before a message.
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

// File is a text with no byte-order mark, whose lines end in \n.
type File struct {
	Name, Text string
	// Mended says that it was saved otherwise.
	Mended bool
}

// At returns the place of a line, counted from 1.
func (f *File) At(line int) Place { return Place{f.Name, line} }

// Open reads a text file as any editor saves it.
func Open(name string) (*File, error) {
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
		text = strings.ReplaceAll(text, "\r\n", "\n") // a lone \r may be a script's data
	} else {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	if strings.TrimSpace(text) == "" {
		return nil, fmt.Errorf("%s is empty; if it was being saved or copied, get it again", name)
	}
	return &File{Name: name, Text: text, Mended: text != string(data)}, nil
}
