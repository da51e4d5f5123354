package manual

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"
	"golang.org/x/tools/go/packages"
)

// source is the type-checked code of the API, by package name.
var source = sync.OnceValues(func() (map[string]*packages.Package, error) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadSyntax}, "forage/api",
		"forage/job", "forage/internal/apiwire", "forage/internal/peer/httpapi")
	byName := map[string]*packages.Package{}
	for _, p := range loaded {
		byName[p.Name] = p
		if len(p.Errors) > 0 {
			return nil, p.Errors[0]
		}
	}
	return byName, err
})

func code(t *testing.T) map[string]*packages.Package {
	loaded, err := source()
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

type schema struct {
	Ref         string             `yaml:"$ref,omitempty"`
	Description string             `yaml:"description,omitempty"`
	AllOf       []*schema          `yaml:"allOf,omitempty,flow"`
	Type        string             `yaml:"type,omitempty"`
	Format      string             `yaml:"format,omitempty"`
	Nullable    bool               `yaml:"nullable,omitempty"`
	Enum        []string           `yaml:"enum,omitempty,flow"`
	Items       *schema            `yaml:"items,omitempty,flow"`
	Required    []string           `yaml:"required,omitempty,flow"`
	Properties  map[string]*schema `yaml:"properties,omitempty"`
	Values      *schema            `yaml:"additionalProperties,omitempty,flow"`
}

const schemaPrefix = "#/components/schemas/"

// schemas describes Go types as encoding/json writes them.
type schemas struct {
	t        *testing.T
	comments map[token.Pos]string // by the position of a type's or a field's name
	named    map[string]*schema
	// lenient is set for what clients send, where any field may be left out.
	lenient bool
}

func newSchemas(t *testing.T) *schemas {
	s := &schemas{t: t, comments: map[token.Pos]string{}, named: map[string]*schema{}}
	note := func(name *ast.Ident, groups ...*ast.CommentGroup) {
		s.comments[name.Pos()] = strings.Join(strings.Fields(groups[0].Text()+groups[1].Text()), " ")
	}
	for _, file := range slices.Concat(code(t)["api"].Syntax, code(t)["job"].Syntax, code(t)["apiwire"].Syntax) {
		for node := range ast.Preorder(file) {
			if field, ok := node.(*ast.Field); ok {
				for _, name := range field.Names {
					note(name, field.Doc, field.Comment)
				}
			} else if declaration, ok := node.(*ast.GenDecl); ok && declaration.Tok == token.TYPE {
				note(declaration.Specs[0].(*ast.TypeSpec).Name, declaration.Doc, nil)
			}
		}
	}
	return s
}

func (s *schemas) of(t types.Type) *schema {
	switch t.String() {
	case "time.Time":
		return &schema{Type: "string", Format: "date-time"}
	case "encoding/json.RawMessage":
		return &schema{}
	case "[]byte":
		return &schema{Type: "string", Format: "byte"}
	}
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		return s.ofNamed(t)
	case *types.Pointer:
		return s.of(t.Elem())
	case *types.Slice:
		return &schema{Type: "array", Items: s.of(t.Elem())}
	case *types.Map:
		return &schema{Type: "object", Values: s.of(t.Elem())}
	case *types.Struct:
		object := &schema{Type: "object", Properties: map[string]*schema{}}
		s.addFields(object, t)
		return object
	case *types.Basic:
		for info, name := range map[types.BasicInfo]string{
			types.IsBoolean: "boolean",
			types.IsInteger: "integer", types.IsFloat: "number", types.IsString: "string",
		} {
			if t.Info()&info != 0 {
				return &schema{Type: name, Format: map[types.BasicKind]string{types.Int64: "int64"}[t.Kind()]}
			}
		}
	}
	s.t.Fatalf("no schema for %s", t)
	return nil
}

func (s *schemas) ofNamed(t *types.Named) *schema {
	for method := range t.Methods() {
		if method.Name() == "MarshalJSON" || method.Name() == "MarshalText" {
			s.t.Fatalf("%s writes itself; describe it in schemas.of", t)
		}
	}
	name := t.Obj().Name()
	if _, isStruct := t.Underlying().(*types.Struct); !isStruct {
		plain, scope := s.of(t.Underlying()), t.Obj().Pkg().Scope()
		for _, name := range scope.Names() {
			if c, ok := scope.Lookup(name).(*types.Const); ok && c.Type() == t && plain.Type == "string" {
				plain.Enum = append(plain.Enum, constant.StringVal(c.Val()))
			}
		}
		return plain
	}
	if t.Obj().Pkg().Name() != "api" && code(s.t)["api"].Types.Scope().Lookup(name) != nil {
		name = "Job" + name
	}
	if s.named[name] == nil {
		s.named[name] = new(schema) // first, for a type that holds itself
		*s.named[name] = *s.of(t.Underlying())
		s.named[name].Description = s.comments[t.Obj().Pos()]
	}
	return &schema{Ref: schemaPrefix + name}
}

func (s *schemas) addFields(object *schema, fields *types.Struct) {
	for i := range fields.NumFields() {
		field := fields.Field(i)
		name, options, _ := strings.Cut(reflect.StructTag(fields.Tag(i)).Get("json"), ",")
		if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() && name == "" {
			s.addFields(object, inner)
			continue
		}
		if name == "-" || !field.Exported() {
			continue
		}
		if name == "" {
			s.t.Errorf("%s has no name in JSON", field)
		}
		property, always := s.of(field.Type()), !strings.Contains(options, "omit")
		if strings.HasSuffix(options, ",string") {
			property = &schema{Type: "string"}
		}
		_, pointer := field.Type().(*types.Pointer)
		if property.Ref != "" {
			property = &schema{AllOf: []*schema{property}} // nothing may stand beside a reference
		}
		property.Description, property.Nullable = s.comments[field.Pos()], always && (pointer || property.Type == "array")
		object.Properties[name] = property
		if always && !s.lenient && !slices.Contains(object.Required, name) {
			object.Required = append(object.Required, name)
		}
	}
}

const (
	openAPIFile = "api/openapi.yaml"
	schemasMark = "  # The rest is made from the Go types, whose names its descriptions use, " +
		"by \"go generate ./internal/tests/manual\".\n"
)

func TestOpenAPIIsCurrent(t *testing.T) {
	written, _, _ := strings.Cut(read(t, openAPIFile), schemasMark)
	s, scope := newSchemas(t), code(t)["api"].Types.Scope()
	s.lenient = true
	s.of(scope.Lookup("Submission").Type())
	s.of(scope.Lookup("Repair").Type())
	s.of(code(t)["job"].Types.Scope().Lookup("Amendment").Type())
	s.lenient = false
	for _, match := range regexp.MustCompile(schemaPrefix+`(\w+)`).FindAllStringSubmatch(written, -1) {
		object := cmp.Or(scope.Lookup(match[1]), code(t)["apiwire"].Types.Scope().Lookup(match[1]),
			code(t)["job"].Types.Scope().Lookup(match[1]))
		if object == nil {
			t.Fatalf("package api has no type %s", match[1])
		}
		s.of(object.Type())
	}
	made := written + schemasMark + "  schemas:\n"
	for _, name := range slices.Sorted(maps.Keys(s.named)) {
		var text strings.Builder
		encoder := yaml.NewEncoder(&text)
		encoder.SetIndent(2)
		if err := encoder.Encode(s.named[name]); err != nil {
			t.Fatal(err)
		}
		made += fmt.Sprintf("    %s:\n%s", name, regexp.MustCompile(`(?m)^(.)`).ReplaceAllString(text.String(), "      $1"))
	}
	current(t, openAPIFile, made)
}
