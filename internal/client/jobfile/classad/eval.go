package classad

import (
	"math"
	"slices"
	"strings"

	"forage/internal/client/jobfile/draft"
)

var fraction = draft.Pattern(`(?i)\d\.|\.\d|real *\(`)

// Value computes an expression as a number, in which true is 1. It reports false if the result is undefined. An
// attribute is undefined unless lookup, which may be nil, knows it.
func (e *Expr) Value(lookup func(name string) (float64, bool)) (float64, bool) {
	switch name := strings.ToLower(e.Text); e.Kind {
	case Number:
		return e.Number, true
	case Name:
		if name == "true" || name == "false" {
			return number(name == "true"), true
		}
		if lookup != nil {
			return lookup(strings.TrimPrefix(name, "my."))
		}
	case Operation, Call:
		args, defined := make([]float64, 0, 3), make([]bool, 0, 3)
		for _, arg := range e.Args {
			for _, item := range arg.Items() {
				value, ok := item.Value(lookup)
				args, defined = append(args, value), append(defined, ok)
			}
		}
		value, ok := apply(name, args, defined)
		if name == "/" && !fraction().MatchString(e.Source) {
			value = math.Trunc(value) // whole numbers divide to a whole number
		}
		return value, ok
	default:
	}
	return 0, false
}

func number(truth bool) float64 {
	if truth {
		return 1
	}
	return 0
}

// apply computes an operator or function. defined says which of the arguments have a value.
func apply(name string, args []float64, defined []bool) (float64, bool) {
	switch n := len(args); {
	case n == 3 && (name == "?:" || name == "ifthenelse"):
		chosen := 2 - int(number(args[0] != 0))
		return args[chosen], defined[0] && defined[chosen]
	case n == 1 && name == "isundefined":
		return number(!defined[0]), true
	case n == 2 && (name == "=?=" || name == "is" || name == "=!=" || name == "isnt"):
		return number((defined[0] == defined[1] && args[0] == args[1]) == (name == "=?=" || name == "is")), true
	case n == 0 || slices.Contains(defined, false):
		return 0, false
	case name == "member":
		return number(slices.Contains(args[1:], args[0])), true
	case name == "max":
		return slices.Max(args), true
	case name == "min":
		return slices.Min(args), true
	case n == 1:
		value, known := map[string]float64{
			"-": -args[0], "+": args[0], "!": number(args[0] == 0), "real": args[0],
			"int": math.Trunc(args[0]), "floor": math.Floor(args[0]), "ceiling": math.Ceil(args[0]), "round": math.Round(args[0]),
		}[name]
		return value, known
	}
	a, b := args[0], args[1]
	value, known := map[string]float64{
		"+": a + b, "-": a - b, "*": a * b, "/": a / b, "%": math.Mod(a, b), "pow": math.Pow(a, b),
		"<": number(a < b), "<=": number(a <= b), ">": number(a > b), ">=": number(a >= b), "==": number(a == b), "!=": number(a != b),
		"&&": number(a != 0 && b != 0), "||": number(a != 0 || b != 0),
	}[name]
	if !known || math.IsNaN(value) || math.IsInf(value, 0) {
		return 0, false
	}
	return value, true
}
