package scheduling

import (
	"reflect"
	"testing"
)

func TestAChangeOfAnyKindIsNotEmpty(t *testing.T) {
	if !new(Changes).Empty() {
		t.Error("the zero value is not empty")
	}
	for field := range reflect.TypeFor[Changes]().Fields() {
		var changes Changes
		reflect.ValueOf(&changes).Elem().FieldByIndex(field.Index).Set(reflect.MakeSlice(field.Type, 1, 1))
		if changes.Empty() {
			t.Errorf("changes with only %s count as empty, so they would not be stored", field.Name)
		}
	}
}

// eachLeaf visits the fields of a struct, and those of the structs within it.
func eachLeaf(v reflect.Value, visit func(name string, field reflect.Value)) {
	for field, value := range v.Fields() {
		if value.Kind() == reflect.Struct {
			eachLeaf(value, visit)
		} else {
			visit(field.Name, value)
		}
	}
}

func TestResetEmptiesEveryFieldAndKeepsItsMemory(t *testing.T) {
	var out Output
	eachLeaf(reflect.ValueOf(&out).Elem(), func(name string, field reflect.Value) {
		switch field.Kind() {
		case reflect.Slice:
			field.Set(reflect.MakeSlice(field.Type(), 1, 1))
		case reflect.Pointer:
			field.Set(reflect.New(field.Type().Elem()))
		case reflect.Bool:
			field.SetBool(true)
		default:
			t.Fatalf("the test cannot fill %s", name)
		}
	})
	out.reset()
	eachLeaf(reflect.ValueOf(out), func(name string, field reflect.Value) {
		if field.Kind() != reflect.Slice {
			if !field.IsZero() {
				t.Errorf("%s is still set", name)
			}
		} else if field.Len() != 0 || field.Cap() != 1 {
			t.Errorf("%s has length %d and capacity %d, want 0 and 1", name, field.Len(), field.Cap())
		}
	})
}
