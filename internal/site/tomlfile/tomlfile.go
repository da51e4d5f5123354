// Package tomlfile reads the TOML files that people write, and reports faults by file and line.
//
// Read decodes a file into a struct, and then calls the struct's Validate. That method usually fills in a Rules,
// whose error names a key, and Read finds the key's line (lines.go). Errors of the decoder itself are reworded for
// people who do not know Go (messages.go).
package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"reflect"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxBytes = 16 << 20

// KeyError reports a bad value. Key is dotted, and counts the tables of an array from 1: site.2.cores is the key
// cores in the second [[site]].
type KeyError struct {
	Key     string
	Problem string
}

func (e *KeyError) Error() string { return e.Key + " " + e.Problem }

// Validator checks the values that their types alone do not. It should return a *KeyError.
type Validator interface{ Validate() error }

// Read decodes a file over the defaults in target, refuses unknown keys, and validates the result.
func Read(path string, target Validator) error {
	if info, err := os.Stat(path); err == nil && info.Size() > maxBytes {
		return fmt.Errorf("%s is over %d MiB, so it cannot be the right file", path, maxBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return Decode(path, data, target)
}

// Decode is Read for text that is already in memory.
func Decode(path string, data []byte, target Validator) error {
	// Windows editors write a byte-order mark, and sometimes UTF-16.
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return fmt.Errorf("%s is not text: %w", path, err)
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return fmt.Errorf("%s is empty; if it was being saved or copied, get it again", path)
	}
	if err := decode(data, target); err != nil {
		return describe(path, data, err, reflect.TypeOf(target))
	}
	err = target.Validate()
	if bad, ok := errors.AsType[*KeyError](err); ok {
		if line := IndexLines(data).nearest(bad.Key); line > 0 {
			return fmt.Errorf("%s:%d: %w", path, line, err)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func decode(data []byte, target any) error {
	return toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(target)
}

// Rules collects the checks of a file, and keeps the first that fails. The zero value is ready to use.
type Rules struct{ broken *KeyError }

// Need records a problem with a key, unless ok.
func (r *Rules) Need(ok bool, key, format string, args ...any) {
	if !ok && r.broken == nil {
		r.broken = &KeyError{key, fmt.Sprintf(format, args...)}
	}
}

// Err returns the first problem.
func (r *Rules) Err() error {
	if r.broken == nil {
		return nil
	}
	return r.broken
}
