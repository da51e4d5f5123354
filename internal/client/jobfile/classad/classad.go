// Package classad reads the ClassAd language of HTCondor and JDL, and translates its expressions to CEL.
package classad

import (
	"slices"
	"strings"

	"forage/internal/client/jobfile/draft"
)

// Kind is what an expression is.
type Kind uint8

// The kinds of expression.
const (
	Number Kind = iota
	Text
	Name      // an attribute, or true, false or undefined
	Operation // Text is the operator; "?:" and "[]" are two of them
	Call
	List
	Record
	Bare // words without quotes, as DIRAC writes them
)

// Expr is a node of an expression.
type Expr struct {
	Kind   Kind
	At     draft.Place
	Text   string
	Number float64
	Args   []*Expr
	Fields []Field
	// Source is the expression as it was written.
	Source string
}

// Field is an attribute of a record.
type Field struct {
	Name  string
	Value *Expr
}

// String is the value of a text, and the source of anything else.
func (e *Expr) String() string {
	if e.Kind == Text {
		return e.Text
	}
	return e.Source
}

// Items is the elements of a list. Any other value is a list of one.
func (e *Expr) Items() []*Expr {
	switch {
	case e == nil:
		return nil
	case e.Kind == List:
		return e.Args
	}
	return []*Expr{e}
}

// Get returns the last field of a name, in any case, or nil.
func (e *Expr) Get(name string) *Expr {
	for _, field := range slices.Backward(e.Fields) {
		if strings.EqualFold(field.Name, name) {
			return field.Value
		}
	}
	return nil
}
