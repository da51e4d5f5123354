// Package expr compiles and evaluates the CEL expressions that users and admins write about sites.
//
// A condition, such as a job's requirement, is true or false. A score, such as its rank, is a number. Both compile to a
// Program, which is evaluated against the Attributes of a kind of node. Any name may be an attribute, so an unknown one is
// found only at evaluation. Expressions come from other sites too, so their length and their cost are bounded.
package expr

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

const (
	maxSourceBytes = 4096
	maxCost        = 20_000 // CEL's own unit, about one step of evaluation

	// allAttributes is a map of every attribute, for has(attr.x) and for names that CEL cannot spell.
	allAttributes = "attr"
)

var units = Attributes{
	"KiB": Number(1 << 10), "MiB": Number(1 << 20), "GiB": Number(1 << 30), "TiB": Number(int64(1) << 40),
}

// Reserved reports whether the language itself uses a name, so that no attribute may have it.
func Reserved(name string) bool {
	_, isUnit := units[name]
	return isUnit || name == allAttributes
}

// The environment is made on first use, since most commands never need it.
var baseEnv = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(cel.CrossTypeNumericComparisons(true), cel.ParserRecursionLimit(64))
})

// Program is a compiled expression.
type Program struct {
	program cel.Program
	names   []string
	floats  bool
}

// CompileCondition compiles an expression that is true or false.
func CompileCondition(source string) (*Program, error) {
	return compile(source, false, `be true or false, like os == "linux" && memory >= 8 * GiB`, types.BoolType)
}

// CompileScore compiles an expression that gives a number. Its arithmetic is all in floating
// point, so that cores / 2 and 0.5 * cores mean what they look like.
func CompileScore(source string) (*Program, error) {
	return compile(source, true, `give a number, like free_cores or gpus > 0 ? 10 : 1`,
		types.DoubleType, types.IntType, types.BoolType)
}

func compile(source string, floats bool, must string, results ...*types.Type) (*Program, error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("the expression has %d bytes and the limit is %d; shorten it", len(source), maxSourceBytes)
	}
	env, err := baseEnv()
	if err != nil {
		return nil, err
	}
	parsed, issues := env.Parse(source)
	if issues.Err() != nil {
		return nil, describe(source, issues, must)
	}
	if floats {
		makeLiteralsReal(parsed.NativeRep().Expr())
	}
	p := &Program{names: freeNames(parsed.NativeRep().Expr()), floats: floats}
	if env, err = env.Extend(declarations(p.names)...); err != nil {
		return nil, err
	}
	checked, issues := env.Check(parsed)
	if issues.Err() != nil {
		return nil, describe(source, issues, must)
	}
	if out := checked.OutputType(); !out.IsExactType(types.DynType) && !slices.ContainsFunc(results, out.IsExactType) {
		return nil, fmt.Errorf("%q is of type %s; it must %s", source, out, must)
	}
	p.program, err = env.Program(checked, cel.CostLimit(maxCost), cel.CostTracking(costs{}))
	if err != nil {
		return nil, fmt.Errorf("%q: %w", source, err)
	}
	p.names = slices.DeleteFunc(p.names, Reserved)
	return p, nil
}

// costs charges less for searching a list than CEL does, since a site may have thousands of modules.
type costs struct{}

func (costs) CallCost(function, _ string, args []ref.Val, _ ref.Val) *uint64 {
	if function != operators.In {
		return nil
	}
	list, isList := args[1].(traits.Lister)
	if !isList {
		return nil
	}
	length, _ := list.Size().(types.Int)
	return new(1 + uint64(length)/100)
}

func describe(source string, issues *cel.Issues, must string) error {
	first := issues.Errors()[0]
	// The parser goes on to list every token that it would accept.
	problem, _, _ := strings.Cut(first.Message, " expecting {")
	problem = strings.TrimSuffix(problem, " (in container '')")
	return fmt.Errorf("%q, column %d: %s; the expression must %s", source, max(first.Location.Column(), 0)+1, problem, must)
}

func declarations(names []string) []cel.EnvOption {
	options := make([]cel.EnvOption, len(names))
	for i, name := range names {
		options[i] = cel.Variable(name, cel.DynType)
	}
	return options
}

// freeNames lists the variables that e reads, less those that its macros bind.
func freeNames(e ast.Expr) []string {
	var names, bound []string
	ast.PostOrderVisit(e, ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.IdentKind:
			names = append(names, e.AsIdent())
		case ast.ComprehensionKind:
			bound = append(bound, e.AsComprehension().IterVar(), e.AsComprehension().AccuVar())
		default:
		}
	}))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return slices.Contains(bound, name) })
}

func makeLiteralsReal(e ast.Expr) {
	factory := ast.NewExprFactory()
	ast.PostOrderVisit(e, ast.NewExprVisitor(func(e ast.Expr) {
		if n, ok := e.AsLiteral().(types.Int); ok {
			e.SetKindCase(factory.NewLiteral(e.ID(), types.Double(n)))
		}
	}))
}

// Names lists the attributes that the expression reads by name.
func (p *Program) Names() []string { return p.names }

// Holds evaluates a condition. A name is looked up in each scope in turn.
func (p *Program) Holds(scopes ...Attributes) (bool, error) {
	result, err := p.eval(scopes)
	if err != nil {
		return false, err
	}
	holds, ok := result.(types.Bool)
	if !ok {
		return false, fmt.Errorf("it gives %v, which is not true or false", result.Value())
	}
	return bool(holds), nil
}

// Score evaluates a score. True counts as 1 and false as 0.
func (p *Program) Score(scopes ...Attributes) (float64, error) {
	result, err := p.eval(scopes)
	if err != nil {
		return 0, err
	}
	switch v := result.(type) {
	case types.Double:
		if !math.IsNaN(float64(v)) && !math.IsInf(float64(v), 0) {
			return float64(v), nil
		}
	case types.Int:
		return float64(v), nil
	case types.Bool:
		if v {
			return 1, nil
		}
		return 0, nil
	}
	return 0, fmt.Errorf("it gives %v, which is not a finite number", result.Value())
}

func (p *Program) eval(scopes []Attributes) (ref.Val, error) {
	vars := &variables{scopes: scopes, floats: p.floats}
	result, _, err := p.program.Eval(vars)
	if err != nil && vars.missing != "" {
		return nil, errors.New("there is no attribute " + vars.missing)
	}
	return result, err
}

// variables resolves names for one evaluation.
type variables struct {
	scopes  []Attributes
	floats  bool
	missing string
}

func (*variables) Parent() interpreter.Activation { return nil }

func (v *variables) ResolveName(name string) (any, bool) {
	if name == allAttributes {
		all := map[ref.Val]ref.Val{}
		for _, scope := range slices.Backward(v.scopes) {
			for key, value := range scope {
				all[types.String(key)] = value.cel(v.floats)
			}
		}
		return types.NewRefValMap(types.DefaultTypeAdapter, all), true
	}
	if unit, ok := units[name]; ok {
		return unit.cel(v.floats), true
	}
	for _, scope := range v.scopes {
		if value, ok := scope[name]; ok {
			return value.cel(v.floats), true
		}
	}
	v.missing = name
	return nil, false
}
