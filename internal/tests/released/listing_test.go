package released

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"go/types"
	"io/fs"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/tools/go/packages"
)

var update = flag.Bool("update", false, "add what is new to the records in testdata")

// hold fails for a recorded line that is gone, and for a new line that has not been recorded.
func hold(t *testing.T, file string, now []string) {
	t.Helper()
	text, err := os.ReadFile("testdata/" + file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	slices.Sort(now)
	for _, line := range recorded {
		if _, found := slices.BinarySearch(now, line); !found {
			t.Errorf("%s: this was released, and is gone or changed: %s", file, line)
		}
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(recorded, now))))
	if *update {
		if err := os.WriteFile("testdata/"+file, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if len(all) > len(recorded) {
		t.Errorf("%s lacks %d new lines; if they are meant to last, "+
			"run `go test ./internal/tests/released -update`", file, len(all)-len(recorded))
	}
}

var module = sync.OnceValues(func() ([]*packages.Package, error) {
	return packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes | packages.NeedSyntax}, "forage/...")
})

func eachObject(t *testing.T, visit func(*packages.Package, types.Object)) {
	all, err := module()
	if err != nil || packages.PrintErrors(all) > 0 {
		t.Fatalf("the module does not load: %v", err)
	}
	for _, p := range all {
		for _, name := range p.Types.Scope().Names() {
			visit(p, p.Types.Scope().Lookup(name))
		}
	}
}

// describe leaves out the names of parameters, which no caller depends on.
func describe(t types.Type) string {
	signature, isFunc := t.(*types.Signature)
	if !isFunc {
		return types.TypeString(t, (*types.Package).Name)
	}
	list := func(tuple *types.Tuple) string {
		var all []string
		for v := range tuple.Variables() {
			all = append(all, describe(v.Type()))
		}
		return "(" + strings.Join(all, ", ") + ")"
	}
	if signature.Variadic() {
		return "func" + list(signature.Params()) + "... " + list(signature.Results())
	}
	return "func" + list(signature.Params()) + " " + list(signature.Results())
}

func members(named *types.TypeName) (lines []string) {
	switch under := named.Type().Underlying().(type) {
	case *types.Struct:
		lines = append(lines, " struct")
		for i := range under.NumFields() {
			if field := under.Field(i); field.Exported() {
				key, _, _ := strings.Cut(reflect.StructTag(under.Tag(i)).Get("json"), ",")
				lines = append(lines, strings.TrimSuffix(fmt.Sprintf(".%s %s json:%s", field.Name(), describe(field.Type()), key), " json:"))
			}
		}
	case *types.Interface: // one line, since a new method breaks those who implement it
		var methods []string
		for method := range under.Methods() {
			methods = append(methods, method.Name()+" "+describe(method.Type()))
		}
		return []string{" interface{" + strings.Join(methods, "; ") + "}"}
	default:
		lines = append(lines, " "+describe(under))
	}
	for selection := range types.NewMethodSet(types.NewPointer(named.Type())).Methods() {
		if method := selection.Obj(); method.Exported() {
			lines = append(lines, "."+method.Name()+" "+describe(method.Type()))
		}
	}
	return lines
}

func TestTheExportedAPIStays(t *testing.T) {
	var lines []string
	eachObject(t, func(p *packages.Package, object types.Object) {
		// Outsiders reach these two through the fields of a kind of node.
		reached := p.PkgPath == "forage/internal/expr" && (object.Name() == "Attributes" || object.Name() == "Value")
		if !object.Exported() || p.Name == "main" || strings.Contains(p.PkgPath, "/internal/") && !reached {
			return
		}
		name := p.PkgPath + "." + object.Name()
		switch object := object.(type) {
		case *types.TypeName:
			for _, member := range members(object) {
				lines = append(lines, name+member)
			}
		case *types.Const:
			lines = append(lines, fmt.Sprintf("%s %s = %s", name, describe(object.Type()), object.Val().ExactString()))
		default:
			lines = append(lines, name+" "+describe(object.Type()))
		}
	})
	hold(t, "api.txt", lines)
}

// movedTypes gives the released name of each struct that has since moved to another package. The bytes that are
// sent do not hold that name, so the record keeps the struct under it.
var movedTypes = map[string]string{
	"questions.Answer":     "workerwire.Answer",
	"questions.Entry":      "workerwire.Entry",
	"questions.Feed":       "workerwire.Feed",
	"questions.FilePart":   "workerwire.FilePart",
	"questions.Question":   "workerwire.Question",
	"workerwire.Cgroups":   "proc.Cgroups",
	"workerwire.Footprint": "proc.Footprint",
	"workerwire.Policy":    "sandbox.Policy",
}

var qualifiedName = regexp.MustCompile(`\w+\.\w+`)

func withReleasedNames(line string) string {
	return qualifiedName.ReplaceAllStringFunc(line, func(name string) string { return cmp.Or(movedTypes[name], name) })
}

// Every struct with CBOR keys is sent, signed or stored, so a key must keep its type and its meaning.
func TestEveryWireKeyKeepsItsMeaning(t *testing.T) {
	var lines []string
	eachObject(t, func(p *packages.Package, object types.Object) {
		fields, isStruct := object.Type().Underlying().(*types.Struct)
		if _, isType := object.(*types.TypeName); !isType || !isStruct {
			return
		}
		for i := range fields.NumFields() {
			if key, _, _ := strings.Cut(reflect.StructTag(fields.Tag(i)).Get("cbor"), ","); key != "" && key != "-" {
				field := fields.Field(i)
				line := fmt.Sprintf("%s.%s %2s %s %s", p.Name, object.Name(), key, field.Name(), describe(field.Type()))
				lines = append(lines, withReleasedNames(line))
			}
		}
	})
	hold(t, "wire.txt", lines)
}
