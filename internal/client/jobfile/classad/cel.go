package classad

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"forage/internal/client/jobfile/draft"
)

// errOldSiteOnly marks an expression that has a meaning only for the old site's machines. Such an expression is
// dropped with a warning.
var errOldSiteOnly = errors.New("of the old site")

// Require adds a Requirements expression to a job. It handles each operand of && separately, so that one about the
// old site can be dropped while the others stay. A minimum for time becomes the job's time limit, and a minimum for
// memory can raise the job's memory.
func Require(plan *draft.Plan, j *draft.Job, e *Expr) error {
	if e.Kind == Operation && e.Text == "&&" {
		return cmp.Or(Require(plan, j, e.Args[0]), Require(plan, j, e.Args[1]))
	}
	if e.Kind == Operation && (e.Text == ">=" || e.Text == ">") {
		least, constant := e.Args[1].Value(nil)
		switch name := attributeName(e.Args[0]); {
		case constant && timeLimit().MatchString(name):
			limit, err := draft.Time(fmt.Sprint(least), time.Minute)
			j.Time = max(j.Time, limit)
			return e.At.Wrap(err)
		case constant && attributes[name].cel == "memory":
			size, _ := draft.Bytes(least * draft.MiB)
			j.LeastMemory = max(j.LeastMemory, size)
		}
	}
	t := translator{plan: plan}
	condition, err := t.translateAs(truth, e)
	if errors.Is(err, errOldSiteOnly) {
		plan.Ignore(e.At, "the requirement "+e.Source)
		return nil
	}
	if err == nil && condition != "true" {
		// An operator that binds more weakly than && must keep its brackets.
		weaker := e.Text == "||" || e.Text == "?:" || e.Text == "ifthenelse" || t.guarded
		j.Require = strings.TrimPrefix(j.Require+" && "+withoutOuterBrackets(condition, !weaker), " && ")
	}
	return err
}

// Rank gives a job its Rank expression.
func Rank(plan *draft.Plan, j *draft.Job, e *Expr) error {
	t := translator{plan: plan, isRank: true}
	score, err := t.translateAs(quantity, e)
	if errors.Is(err, errOldSiteOnly) {
		plan.Ignore(e.At, "the rank "+e.Source)
		return nil
	}
	j.Rank = withoutOuterBrackets(score, true)
	return err
}

// withoutOuterBrackets removes the brackets that surround every translated operation, if the caller says that this is
// safe.
func withoutOuterBrackets(cel string, safe bool) string {
	if safe && strings.HasPrefix(cel, "(") {
		return cel[1 : len(cel)-1]
	}
	return cel
}

// translator translates one ClassAd expression to CEL.
type translator struct {
	plan   *draft.Plan
	isRank bool
	// guarded says that the translation has added an ||, to allow for a missing attribute.
	guarded bool
}

func untranslatable(e *Expr) error {
	return e.At.Errorf("%.80s cannot be said in Forage's terms; remove it, and say what the job needs with --require or --rank",
		e.Source)
}

// translateAs translates an expression, and converts it to the wanted type.
func (t *translator) translateAs(want valueType, e *Expr) (string, error) {
	got, err := t.term(e)
	switch {
	case err != nil:
		return "", err
	case got.valueType == custom && want == truth:
		return "(has(" + got.cel + ") && " + got.cel + " == true)", nil
	case got.valueType == custom && want == quantity:
		return "(has(" + got.cel + ") ? double(" + got.cel + ") : 0.0)", nil
	case got.valueType == custom:
		return got.cel, nil
	case got.valueType == truth && want == quantity:
		return "(" + got.cel + " ? 1.0 : 0.0)", nil
	case got.valueType != want:
		return "", untranslatable(e)
	case want != quantity || e.Kind != Name:
		return got.cel, nil
	}
	// CEL does not mix integers and floating point. A rank's variables are floating point already, and a
	// condition's must be converted.
	format := "double(%s)"
	if t.isRank {
		format = "%s"
	}
	if got.unit == "" {
		return fmt.Sprintf(format, got.cel), nil
	}
	return fmt.Sprintf("("+format+" / "+format+")", got.cel, got.unit), nil
}

func (t *translator) term(e *Expr) (term, error) {
	switch e.Kind {
	case Number:
		return term{cel: t.literal(e.Number), valueType: quantity}, nil
	case Text:
		return term{cel: strconv.Quote(e.Text), valueType: text}, nil
	case Name:
		return t.attribute(e)
	case List:
		items := make([]string, len(e.Args))
		for i, item := range e.Args {
			items[i] = strconv.Quote(item.String())
		}
		return term{cel: "[" + strings.Join(items, ", ") + "]", valueType: list}, nil
	case Operation, Call:
		return t.operation(e)
	default:
		return term{}, untranslatable(e)
	}
}

func (t *translator) literal(n float64) string {
	digits := strconv.FormatFloat(n, 'f', -1, 64)
	if !t.isRank && !strings.Contains(digits, ".") {
		return digits + ".0"
	}
	return digits
}

var plainName = draft.Pattern(`^[a-z_][a-z0-9_]*$`)

func (t *translator) attribute(e *Expr) (term, error) {
	name := attributeName(e)
	found, isKnown := known(name)
	switch {
	case isKnown && (t.isRank || !found.isLoad):
		return found, nil
	case isKnown || oldSiteOnly().MatchString(name):
		return term{}, errOldSiteOnly
	case name == "undefined" || !plainName().MatchString(name):
		return term{}, untranslatable(e)
	}
	t.plan.Warn(e.At, "%s is taken for the attribute %s, which only a site's admin can set", e.Text, name)
	return term{cel: "attr." + name, valueType: custom}, nil
}

// format translates each argument to its type, and puts the results into a format. If several arguments fail,
// errOldSiteOnly wins, so that the whole expression is dropped.
func (t *translator) format(result valueType, format string, args []*Expr, types ...valueType) (term, error) {
	parts := make([]any, len(args))
	var failure error
	for i, arg := range args {
		var err error
		if parts[i], err = t.translateAs(types[i], arg); failure == nil || errors.Is(err, errOldSiteOnly) {
			failure = err
		}
	}
	return term{cel: fmt.Sprintf(format, parts...), valueType: result}, failure
}

func (t *translator) operation(e *Expr) (term, error) {
	switch name, n := e.Text, len(e.Args); {
	case n == 2 && (name == "&&" || name == "||"):
		return t.format(truth, "(%s "+name+" %s)", e.Args, truth, truth)
	case n == 1 && name == "!":
		return t.format(truth, "(!%s)", e.Args, truth)
	case n == 1 && name == "-":
		return t.format(quantity, "(-%s)", e.Args, quantity)
	case n == 2 && draft.OneOf(name, "+ - * /"):
		return t.format(quantity, "(%s "+name+" %s)", e.Args, quantity, quantity)
	case n == 3 && (name == "?:" || name == "ifthenelse"):
		result := truth
		if yes, _ := t.term(e.Args[1]); yes.valueType == quantity {
			result = quantity
		}
		return t.format(result, "(%s ? %s : %s)", e.Args, truth, result, result)
	case n == 2 && draft.OneOf(name, "== != < <= > >= =?= =!= is isnt"):
		return t.comparison(e)
	case n == 1 && name == "isundefined":
		return t.defined(e.Args[0], false)
	case n == 2 && (name == "member" || name == "ismember"):
		return t.format(truth, "(%s in %s)", e.Args, text, list)
	case n == 2 && name == "stringlistmember":
		return t.listed(e)
	case n >= 2 && name == "regexp" && e.Args[0].Kind == Text:
		pattern := e.Args[0].Text
		if n > 2 && strings.ContainsAny(e.Args[2].Text, "iI") {
			pattern = "(?i)" + pattern
		}
		return t.matches(e, e.Args[1], pattern)
	}
	return term{}, untranslatable(e)
}

// listed translates stringListMember, whose list may be one text with commas.
func (t *translator) listed(e *Expr) (term, error) {
	if e.Args[1].Kind != Text {
		return t.format(truth, "(%s in %s)", e.Args, text, list)
	}
	subject, _ := t.term(e.Args[0])
	words := strings.FieldsFunc(e.Args[1].Text, func(r rune) bool { return r == ',' || r == ' ' })
	for i, word := range words {
		if subject.spell != nil {
			word = subject.spell(word)
		}
		words[i] = regexp.QuoteMeta(word)
	}
	return t.matches(e, e.Args[0], "^("+strings.Join(words, "|")+")$")
}

// matches translates a test of subject against a regular expression.
func (t *translator) matches(e, subject *Expr, pattern string) (term, error) {
	cel, err := t.translateAs(text, subject)
	if _, bad := regexp.Compile(pattern); err == nil && bad != nil {
		err = untranslatable(e)
	}
	cel += ".matches(" + strconv.Quote(pattern) + ")"
	if strings.HasPrefix(cel, "attr.") {
		cel = "(has(attr." + attributeName(subject) + ") && " + cel + ")"
	}
	return term{cel: cel}, err
}

// defined translates a test of whether an attribute is defined (if want is true) or undefined.
func (t *translator) defined(e *Expr, want bool) (term, error) {
	subject, err := t.term(e)
	if subject.valueType != custom {
		return term{cel: strconv.FormatBool(want)}, err
	}
	return term{cel: fmt.Sprintf("(has(%s) == %t)", subject.cel, want)}, err
}

var (
	// strictly maps ClassAd's strict comparisons to CEL's operators.
	strictly = map[string]string{"=?=": "==", "is": "==", "=!=": "!=", "isnt": "!="}
	// mirrored has the operator to use when the two operands are swapped.
	mirrored = map[string]string{"<": ">", "<=": ">=", ">": "<", ">=": "<="}
)

func (t *translator) comparison(e *Expr) (term, error) {
	lhs, rhs, operator := e.Args[0], e.Args[1], cmp.Or(strictly[e.Text], e.Text)
	if lhs.Kind != Name && rhs.Kind == Name {
		lhs, rhs, operator = rhs, lhs, cmp.Or(mirrored[operator], operator)
	}
	if attributeName(rhs) == "undefined" {
		return t.defined(lhs, operator == "!=")
	}
	if wanted, constant := rhs.Value(nil); constant && gpuCapability().MatchString(attributeName(lhs)) {
		return term{cel: "(" + draft.GPUCapability(func(version float64) bool {
			holds, _ := apply(operator, []float64{version, wanted}, []bool{true, true})
			return holds != 0
		}) + ")"}, nil
	}
	subject, err := t.term(lhs)
	other, otherErr := t.term(rhs)
	if errors.Is(otherErr, errOldSiteOnly) || err == nil {
		err = otherErr
	}
	amount, constant := rhs.Value(nil)
	value := other.cel
	switch {
	case err != nil:
		return term{}, err
	case rhs.Kind == Text && subject.spell != nil:
		value = strconv.Quote(subject.spell(rhs.Text))
	case rhs.Kind == Text && (e.Text == "==" || e.Text == "!="): // in ClassAds, these two operators ignore case
		matches, err := t.matches(e, lhs, "(?i)^"+regexp.QuoteMeta(rhs.Text)+"$")
		if e.Text == "!=" {
			matches.cel = "(!" + matches.cel + ")"
		}
		return matches, err
	case constant && other.valueType == quantity && lhs.Kind == Name && subject.valueType != truth &&
		(subject.unit == "" || amount == float64(int64(amount))):
		value = strings.TrimSuffix(strconv.FormatFloat(amount, 'f', -1, 64)+" * "+subject.unit, " * ")
	case subject.valueType != custom:
		return t.format(truth, "(%s "+operator+" %s)", []*Expr{lhs, rhs}, subject.valueType, subject.valueType)
	}
	guard := ""
	if subject.valueType == custom {
		guard = "has(" + subject.cel + ") && "
		if strictly[e.Text] == "!=" {
			guard, t.guarded = "!has("+subject.cel+") || ", true
		}
	}
	return term{cel: "(" + guard + subject.cel + " " + operator + " " + value + ")"}, nil
}
