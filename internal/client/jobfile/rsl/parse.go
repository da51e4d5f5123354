package rsl

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"forage/internal/client/jobfile/draft"
)

const maxDepth = 32

// relation is (name operator values...).
type relation struct {
	at             draft.Place
	name, operator string
	values         []value
	// usesHome says that $(HOME) is in one of its values or an earlier one, and so may be in a variable.
	usesHome bool
}

// value is a text or, if list is not nil, a list in brackets.
type value struct {
	text string
	list []value
}

type parser struct {
	file *draft.File
	// text is the part of the file that has not been read yet.
	text string
	// line is the number of line ends before the offset counted. Keeping both saves counting from the start each
	// time.
	line, counted int
	// variables are those of rsl_substitution.
	variables map[string]string
	// usesHome is set once $(HOME) has been read.
	usesHome bool
}

func (p *parser) at() draft.Place {
	offset := len(p.file.Text) - len(p.text)
	p.line, p.counted = p.line+strings.Count(p.file.Text[p.counted:offset], "\n"), offset
	return p.file.At(p.line + 1)
}

// rest skips spaces and comments, and returns the remaining text.
func (p *parser) rest() string {
	for {
		p.text = strings.TrimLeft(p.text, " \t\n\r\u00a0")
		if !strings.HasPrefix(p.text, "(*") || !strings.Contains(p.text[2:], "*)") {
			return p.text
		}
		_, p.text, _ = strings.Cut(p.text[2:], "*)")
	}
}

func (p *parser) take(token string) (found bool) {
	p.text, found = strings.CutPrefix(p.rest(), token)
	return found
}

func (p *parser) expected(what string) error {
	if p.rest() == "" {
		lastLine := strings.Count(strings.TrimRight(p.file.Text, "\n"), "\n") + 1
		return p.file.At(lastLine).Errorf("it ends where %s should follow; if the file was cut short, get it again", what)
	}
	line, _, _ := strings.Cut(p.text, "\n")
	return p.at().Errorf("expected %s before %.40q%s", what, line, draft.Pasted(line))
}

// predefined returns the variables that Globus gives every job. The user's home folder at the job's home stands for the one at
// the old site. The server of globusrun led to the submitter's own files.
func predefined() map[string]string {
	variables := map[string]string{"GLOBUSRUN_GASS_URL": "file://", "SCRATCH_DIRECTORY": "."}
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		variables["HOME"] = filepath.Clean(home)
	}
	if self, err := user.Current(); err == nil {
		variables["LOGNAME"] = self.Username
	}
	return variables
}

// parse returns the relations of each job.
func parse(file *draft.File) (jobs [][]relation, err error) {
	p := &parser{file: file, text: file.Text, variables: predefined()}
	if !p.take("+") {
		jobs = append(jobs, nil)
		jobs[0], err = p.conjunction(0)
	}
	for several := jobs == nil; several && err == nil && p.take("("); {
		var relations []relation
		if relations, err = p.conjunction(0); err == nil && !p.take(")") {
			err = p.expected(")")
		}
		jobs = append(jobs, relations)
	}
	if err == nil && (p.rest() != "" || len(jobs) == 0) {
		err = p.expected("(")
	}
	return jobs, err
}

// conjunction reads the relations that & joins, including those of conjunctions inside it.
func (p *parser) conjunction(depth int) (relations []relation, err error) {
	if p.take("|") || depth > maxDepth {
		return nil, p.at().Errorf("a choice between settings cannot be honoured; keep one, and use --require to choose sites")
	}
	p.take("&")
	for p.take("(") {
		var more []relation
		if rest := p.rest(); strings.HasPrefix(rest, "&") || strings.HasPrefix(rest, "|") {
			more, err = p.conjunction(depth + 1)
		} else {
			more = make([]relation, 1)
			more[0], err = p.relation()
		}
		if err == nil && !p.take(")") {
			err = p.expected(")")
		}
		if err != nil {
			return nil, err
		}
		relations = append(relations, more...)
	}
	return relations, nil
}

var relationHead = draft.Pattern(`^"?(\w+)"?\s*(!=|<=|>=|=|<|>)`)

// relation is one setting of a job: (name operator values...).
func (p *parser) relation() (r relation, err error) {
	head := relationHead().FindStringSubmatch(p.text[:min(len(p.text), 256)])
	if head == nil {
		return r, p.expected("a name and =")
	}
	r = relation{at: p.at(), name: head[1], operator: head[2]}
	p.text = p.text[len(head[0]):]
	if r.values, err = p.values(0); draft.Key(r.name) == "rslsubstitution" {
		for _, pair := range r.values {
			if len(pair.list) == 2 {
				p.variables[pair.list[0].text] = pair.list[1].text
			}
		}
	}
	r.usesHome = p.usesHome
	return r, err
}

// values reads up to a closing bracket.
func (p *parser) values(depth int) ([]value, error) {
	values := []value{}
	for !strings.HasPrefix(p.rest(), ")") {
		var v value
		var err error
		if depth < maxDepth && p.take("(") {
			if v.list, err = p.values(depth + 1); err == nil {
				p.take(")")
			}
		} else {
			v.text, err = p.joined()
		}
		if err != nil {
			return nil, err
		}
		values = append(values, v)
	}
	return values, nil
}

// joined reads one value. RSL concatenates texts that touch each other, or have a # between them.
func (p *parser) joined() (string, error) {
	var text strings.Builder
	for {
		part, err := p.simple()
		if err != nil {
			return "", err
		}
		text.WriteString(part)
		if text.Len() > 1<<20 {
			return "", p.at().Errorf("this value is over 1M; pass a file instead")
		}
		if touches := strings.IndexAny(p.text, " \t\n\r\u00a0()#") > 0; !touches && !p.take("#") {
			return text.String(), nil
		}
		p.rest()
	}
}

// simple reads a variable, a quoted text or a bare word.
func (p *parser) simple() (string, error) {
	switch {
	case strings.HasPrefix(p.text, "$("):
		name, rest, closed := strings.Cut(p.text[2:], ")")
		text, known := p.variables[strings.Trim(name, ` "`)]
		if !closed || !known {
			return "", p.at().Errorf("$(%.40s) has no value that holds at every site; "+
				"use a relative path, or set it with rsl_substitution", name)
		}
		p.text, p.usesHome = rest, p.usesHome || name == "HOME"
		return text, nil
	case strings.HasPrefix(p.text, `"`), strings.HasPrefix(p.text, "'"):
		return p.quoted(1)
	case strings.HasPrefix(p.text, "^") && len(p.text) > 1:
		return p.quoted(2)
	}
	end := strings.IndexAny(p.text, " \t\n\r\u00a0()#$\"'“”‘’")
	if end <= 0 {
		return "", p.expected("a value or )")
	}
	text := p.text[:end]
	p.text = p.text[end:]
	return text, nil
}

// quoted reads a quoted text. opening is the length of its opening mark: 1 for a quote, or 2 for ^ and a delimiter of
// the user's choice. A doubled delimiter stands for one.
func (p *parser) quoted(opening int) (string, error) {
	at, delimiter, rest := p.at(), p.text[opening-1:opening], p.text[opening:]
	var text strings.Builder
	for {
		part, after, closed := strings.Cut(rest, delimiter)
		if !closed {
			return "", at.Errorf("a quote that opens on this line, or before, is not closed; write a quote inside a text twice")
		}
		text.WriteString(part)
		var doubled bool
		rest, doubled = strings.CutPrefix(after, delimiter)
		if !doubled {
			p.text = after
			if opening == 2 {
				p.text = strings.TrimPrefix(after, "^")
			}
			return text.String(), nil
		}
		text.WriteString(delimiter)
	}
}
