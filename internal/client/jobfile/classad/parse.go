package classad

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"forage/internal/client/jobfile/draft"
)

const maxDepth = 200

// parser is a recursive-descent parser. It has no separate tokens, and works on the text at pos.
type parser struct {
	text string
	pos  int
	// at is the place of the offset counted. Keeping both saves counting the lines from the start each time.
	at      draft.Place
	counted int
	depth   int
}

// Parse reads an expression that begins at a place.
func Parse(at draft.Place, text string) (*Expr, error) {
	p := &parser{text: text, at: at}
	e, err := p.expr()
	if err == nil && !p.ended() {
		return nil, p.expected("an operator")
	}
	return e, err
}

// ParseFile reads a record, whose outer brackets are optional.
func ParseFile(file *draft.File) (*Expr, error) {
	p, closer := &parser{text: file.Text, at: file.At(1)}, ""
	if p.take("[") {
		closer = "]"
	}
	record, err := p.record(closer)
	p.take(";")
	if err == nil && !p.ended() {
		return nil, p.expected("the end of the file")
	}
	return record, err
}

func (p *parser) place() draft.Place {
	if p.pos < p.counted {
		p.at.Line -= strings.Count(p.text[p.pos:p.counted], "\n")
	} else {
		p.at.Line += strings.Count(p.text[p.counted:p.pos], "\n")
	}
	p.counted = p.pos
	return p.at
}

func (p *parser) expected(what string) error {
	if p.ended() {
		p.pos = len(strings.TrimRight(p.text, " \t\n"))
		return p.place().Errorf("it ends where %s should follow; if the file was cut short, get it again", what)
	}
	line, _, _ := strings.Cut(p.text[p.pos:], "\n")
	return p.place().Errorf("expected %s before %.40q%s", what, line, draft.Pasted(line))
}

// rest skips spaces and comments, and returns the remaining text.
func (p *parser) rest() string {
	for {
		rest := strings.TrimLeft(p.text[p.pos:], " \t\n\r\u00a0")
		p.pos = len(p.text) - len(rest)
		switch {
		case strings.HasPrefix(rest, "#"), strings.HasPrefix(rest, "//"):
			line, _, _ := strings.Cut(rest, "\n")
			p.pos += len(line)
		case strings.HasPrefix(rest, "/*") && strings.Contains(rest[2:], "*/"):
			p.pos += strings.Index(rest[2:], "*/") + len("/**/")
		default:
			return rest
		}
	}
}

func (p *parser) ended() bool { return p.rest() == "" }

// take skips a token if it comes next, and reports whether it did.
func (p *parser) take(token string) bool {
	found := strings.HasPrefix(p.rest(), token)
	if found {
		p.pos += len(token)
	}
	return found
}

var (
	namePattern   = draft.Pattern(`^[\pL_][\pL\pN_.]*`)
	numberPattern = draft.Pattern(`^(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?`)
	fieldPattern  = draft.Pattern(`^[\pL_][\pL\pN_]*\s*=\s*\[`)
)

func (p *parser) match(pattern *regexp.Regexp) string {
	rest := p.rest()
	found := pattern.FindString(rest[:min(len(rest), 256)])
	p.pos += len(found)
	return found
}

// record reads fields up to closer or, if closer is "", up to the end of the text.
func (p *parser) record(closer string) (*Expr, error) {
	record := &Expr{Kind: Record, At: p.place()}
	for {
		for p.take(";") {
			continue
		}
		if closer == "" && p.ended() || closer != "" && p.take(closer) {
			return record, nil
		}
		name := p.match(namePattern())
		if name == "" {
			return nil, p.expected(strings.TrimSuffix("a name or "+closer, " or "))
		}
		if !p.take("=") {
			return nil, p.expected("= after " + name)
		}
		value, err := p.value(";]}")
		if err != nil {
			return nil, err
		}
		record.Fields = append(record.Fields, Field{name, value})
	}
}

// value reads an expression, which must be followed by one of the characters in enders or by the end of the text. If
// that fails, it takes the text up to such a character as Bare words.
func (p *parser) value(enders string) (*Expr, error) {
	rest := p.rest()
	start, at := p.pos, p.place()
	e, err := p.expr()
	if err == nil && (p.ended() || strings.Contains(enders, p.rest()[:1])) {
		return e, nil
	}
	end := strings.IndexAny(rest, enders+"\n\"“”‘’'{[")
	if end > 0 && strings.Contains(enders, rest[end:end+1]) {
		p.pos = start + end
		return &Expr{Kind: Bare, At: at, Source: strings.TrimSpace(rest[:end])}, nil
	}
	if err == nil {
		err = p.expected(enders[:1])
	}
	return nil, err
}

// operators are in rising order of precedence.
var operators = [...][]string{
	{"||"}, {"&&"}, {"=?=", "=!=", "==", "!=", "isnt ", "is "}, {"<=", ">=", "<", ">"}, {"+", "-"}, {"*", "/", "%"},
}

// node returns an operation whose source runs from the offset start to the present position.
func (p *parser) node(start int, operator string, args ...*Expr) *Expr {
	source := strings.TrimSpace(p.text[start:p.pos])
	return &Expr{Kind: Operation, At: args[0].At, Text: strings.TrimSpace(operator), Args: args, Source: source}
}

func (p *parser) expr() (*Expr, error) {
	start := len(p.text) - len(p.rest())
	condition, err := p.binary(0)
	if end := p.pos; err != nil || !p.take("?") {
		p.pos = end
		return condition, err
	}
	yes, err := p.nested(p.expr)
	if err != nil {
		return nil, err
	} else if !p.take(":") {
		return nil, p.expected(":")
	}
	no, err := p.nested(p.expr)
	if err != nil {
		return nil, err
	}
	return p.node(start, "?:", condition, yes, no), nil
}

// nested calls parse one level deeper, and refuses a depth that could exhaust the stack.
func (p *parser) nested(parse func() (*Expr, error)) (*Expr, error) {
	defer func() { p.depth-- }()
	p.depth++
	if p.depth > maxDepth {
		return nil, p.place().Errorf("this is nested over %d deep; simplify it", maxDepth)
	}
	return parse()
}

// binary reads an expression whose operators have this level of precedence or a higher one.
func (p *parser) binary(level int) (*Expr, error) {
	if level == len(operators) {
		return p.nested(p.unary)
	}
	start := len(p.text) - len(p.rest())
	lhs, err := p.binary(level + 1)
	for terms := 0; err == nil; terms++ {
		end := p.pos
		i := slices.IndexFunc(operators[level], p.take)
		if i < 0 || terms > maxDepth {
			p.pos = end
			break
		}
		var rhs *Expr
		if rhs, err = p.binary(level + 1); err == nil {
			lhs = p.node(start, operators[level][i], lhs, rhs)
		}
	}
	return lhs, err
}

func (p *parser) unary() (*Expr, error) {
	start, at := len(p.text)-len(p.rest()), p.place()
	for _, operator := range [...]string{"!", "-", "+"} {
		if p.take(operator) {
			operand, err := p.nested(p.unary)
			if err != nil {
				return nil, err
			}
			return p.node(start, operator, operand), nil
		}
	}
	e, err := p.primary()
	if err != nil {
		return nil, err
	}
	e.At, e.Source = at, p.text[start:p.pos]
	if e.Kind != Name || !strings.HasPrefix(p.text[p.pos:], "[") {
		return e, nil
	}
	p.pos++
	index, err := p.closed("]")
	if err != nil {
		return nil, err
	}
	return p.node(start, "[]", e, index), nil
}

func (p *parser) closed(closer string) (*Expr, error) {
	e, err := p.expr()
	if err == nil && !p.take(closer) {
		return nil, p.expected(closer)
	}
	return e, err
}

func (p *parser) primary() (*Expr, error) {
	switch {
	case p.take("("):
		return p.closed(")")
	case p.take("["):
		return p.record("]")
	case p.take("{"):
		if rest := p.rest(); fieldPattern().MatchString(rest[:min(len(rest), 256)]) {
			return p.record("}")
		}
		return p.items(&Expr{Kind: List}, "}")
	case p.take(`"`):
		return p.quoted()
	}
	if digits := p.match(numberPattern()); digits != "" {
		n, _ := strconv.ParseFloat(digits, 64)
		return &Expr{Kind: Number, Number: n}, nil
	}
	name := p.match(namePattern())
	if name == "" {
		return nil, p.expected("a value")
	}
	end := p.pos
	if p.take("(") {
		return p.items(&Expr{Kind: Call, Text: strings.ToLower(name)}, ")")
	}
	p.pos = end
	return &Expr{Kind: Name, Text: name}, nil
}

func (p *parser) items(e *Expr, closer string) (*Expr, error) {
	for !p.take(closer) {
		item, err := p.value("," + closer)
		if err != nil {
			return nil, err
		}
		e.Args = append(e.Args, item)
		p.take(",")
	}
	return e, nil
}

func (p *parser) quoted() (*Expr, error) {
	var text strings.Builder
	for i := p.pos; i < len(p.text) && p.text[i] != '\n'; i++ {
		switch c := p.text[i]; {
		case c == '"':
			p.pos = i + 1
			return &Expr{Kind: Text, Text: text.String()}, nil
		case c == '\\' && i+1 < len(p.text) && (p.text[i+1] == '"' || p.text[i+1] == '\\'):
			i++
		}
		text.WriteByte(p.text[i])
	}
	line, _, _ := strings.Cut(p.text[p.pos:], "\n")
	return nil, p.place().Errorf(`a quote is not closed on this line; write a quote inside a text as \"%s`, draft.Pasted(line))
}
