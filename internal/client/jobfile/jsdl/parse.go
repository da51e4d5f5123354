package jsdl

import (
	"cmp"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"forage/internal/client/jobfile/draft"
)

const maxDepth = 32

// element is an XML element without its namespace, because real files disagree on namespaces and on case.
type element struct {
	at        draft.Place
	name, key string // key is the name in lower case
	// label is the element's XML attribute "name", and text is its content.
	label, text string
	children    []*element
}

// child returns the first child with this key. If there is none it returns an empty element, so that calls can be
// chained.
func (e *element) child(key string) *element {
	if i := slices.IndexFunc(e.children, func(c *element) bool { return c.key == key }); i >= 0 {
		return e.children[i]
	}
	return &element{at: e.at}
}

// parse returns an element whose children are the top elements of the file.
func parse(file *draft.File) (*element, error) {
	decoder := xml.NewDecoder(strings.NewReader(file.Text))
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) {
		if utf8.ValidString(file.Text) {
			return input, nil // whatever it was declared as, it has been decoded
		}
		return charmap.Windows1252.NewDecoder().Reader(input), nil
	}
	open := []*element{{at: file.At(0)}}
	for {
		token, err := decoder.Token()
		line, _ := decoder.InputPos()
		if errors.Is(err, io.EOF) {
			return open[0], nil
		} else if bad, ok := errors.AsType[*xml.SyntaxError](err); ok {
			return nil, file.At(bad.Line).Errorf("this is not well-formed XML: %s", bad.Msg)
		} else if err != nil || len(open) > maxDepth {
			return nil, file.At(line).Wrap(cmp.Or(err, errors.New("this is nested too deep to be JSDL")))
		}
		switch last := open[len(open)-1]; token := token.(type) {
		case xml.StartElement:
			e := &element{at: file.At(line), name: token.Name.Local, key: strings.ToLower(token.Name.Local)}
			if i := slices.IndexFunc(token.Attr, func(a xml.Attr) bool { return strings.EqualFold(a.Name.Local, "name") }); i >= 0 {
				e.label = token.Attr[i].Value
			}
			last.children, open = append(last.children, e), append(open, e)
		case xml.CharData:
			last.text += string(token)
		case xml.EndElement:
			last.text, open = strings.TrimSpace(last.text), open[:len(open)-1]
		}
	}
}
