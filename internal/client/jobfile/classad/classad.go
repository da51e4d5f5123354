// Package classad reads the ClassAd language, in which HTCondor writes expressions and JDL writes whole job files.
//
// [Parse] and [ParseFile] (parse.go) give a tree of [Expr]. [Expr.Value] (eval.go) computes an expression that is a
// constant. [Require] and [Rank] (cel.go) translate an expression about machines into Forage's language, CEL, with
// the table of attribute names in attributes.go.
package classad

import (
	"slices"
	"strings"

	"forage/internal/client/jobfile/draft"
)

// Kind says what kind of node an Expr is.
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
	Kind Kind
	At   draft.Place
	// Text is a string's value, or the name of an attribute, function or operator.
	Text   string
	Number float64
	// Args are the operands of an operation, the arguments of a call, or the items of a list.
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

// String returns the value of a Text, and the source of any other expression.
func (e *Expr) String() string {
	if e.Kind == Text {
		return e.Text
	}
	return e.Source
}

// Items returns the elements of a list. Any other value counts as a list of one, and nil as an empty list.
func (e *Expr) Items() []*Expr {
	switch {
	case e == nil:
		return nil
	case e.Kind == List:
		return e.Args
	}
	return []*Expr{e}
}

// Get returns the value of a record's field, or nil. It ignores case, and of a repeated name it takes the last.
func (e *Expr) Get(name string) *Expr {
	for _, field := range slices.Backward(e.Fields) {
		if strings.EqualFold(field.Name, name) {
			return field.Value
		}
	}
	return nil
}
