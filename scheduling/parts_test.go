package scheduling

import (
	"os"
	"reflect"
	"strings"
	"testing"
)

// pointsTo reports whether a type leads to another, through any chain of fields and containers.
func pointsTo(from, to reflect.Type, seen map[reflect.Type]bool) bool {
	if from == to {
		return true
	}
	if seen[from] {
		return false
	}
	seen[from] = true
	switch from.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return pointsTo(from.Elem(), to, seen)
	case reflect.Struct:
		for field := range from.Fields() {
			if pointsTo(field.Type, to, seen) {
				return true
			}
		}
	default:
	}
	return false
}

func TestAPartReachesOnlyPartsThatAreListedAboveIt(t *testing.T) {
	homeType, lenderType := reflect.TypeFor[home](), reflect.TypeFor[lender]()
	for side, otherSide := range map[reflect.Type]reflect.Type{homeType: lenderType, lenderType: homeType} {
		for i := range side.NumField() {
			forbidden := []reflect.Type{reflect.TypeFor[Site](), homeType, lenderType}
			for below := i + 1; below < side.NumField(); below++ {
				forbidden = append(forbidden, side.Field(below).Type)
			}
			for field := range otherSide.Fields() {
				if field.Type != reflect.TypeFor[*core]() {
					forbidden = append(forbidden, field.Type)
				}
			}
			for _, target := range forbidden {
				if pointsTo(side.Field(i).Type, target, map[reflect.Type]bool{}) {
					t.Errorf("%s.%s reaches %s", side.Name(), side.Field(i).Name, target)
				}
			}
		}
	}
}

func TestEveryPartIsWiredUpAndIsInThePackageComment(t *testing.T) {
	comment, err := os.ReadFile("doc.go")
	if err != nil {
		t.Fatal(err)
	}
	site := newGrid(t, 1).sites["a"]
	for _, side := range []reflect.Value{reflect.ValueOf(site.home).Elem(), reflect.ValueOf(site.lender).Elem()} {
		for field, part := range side.Fields() {
			name := field.Type.Elem().Name()
			if name == "core" {
				continue
			}
			if !strings.Contains(string(comment), "//\t"+name+" ") {
				t.Errorf("doc.go does not list %s", name)
			}
			for link, value := range part.Elem().Fields() {
				isLink := value.Kind() == reflect.Func || (value.Kind() == reflect.Pointer && link.Type != reflect.TypeFor[*request]())
				if isLink && value.IsNil() {
					t.Errorf("%s.%s is nil", name, link.Name)
				}
			}
		}
	}
}
