package released

import (
	"bytes"
	"hash/crc32"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"forage/internal/task/workerwire"
	"forage/internal/wire"
	"forage/scheduling"
)

// fill gives every field that is sent a value of its own.
func fill(v reflect.Value, name string) {
	number := crc32.ChecksumIEEE([]byte(name))%100 + 1
	switch {
	case v.CanInt():
		v.SetInt(int64(number))
	case v.CanUint():
		v.SetUint(uint64(number))
	case v.CanFloat():
		v.SetFloat(float64(number) + 0.5)
	case v.Kind() == reflect.String:
		v.SetString(name)
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), name)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), name)
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fill(value, field.Name)
			}
		}
	}
}

// keeps reports whether a message has all that an earlier form of it had.
func keeps(now, before cbor.RawMessage) bool {
	var nowFields, fields map[int]cbor.RawMessage
	var nowItems, items []cbor.RawMessage
	kept := true
	switch {
	case cbor.Unmarshal(before, &fields) == nil && cbor.Unmarshal(now, &nowFields) == nil:
		for key, field := range fields {
			kept = kept && keeps(nowFields[key], field)
		}
	case cbor.Unmarshal(before, &items) == nil && cbor.Unmarshal(now, &nowItems) == nil && len(items) == len(nowItems):
		for i, item := range items {
			kept = kept && keeps(nowItems[i], item)
		}
	default:
		return bytes.Equal(now, before)
	}
	return kept
}

// readsWhole reads each version's sample of a message, and writes it again.
func readsWhole[T any](t *testing.T) {
	name := reflect.TypeFor[T]().String() + ".cbor"
	if *record != "" {
		var sample T
		fill(reflect.ValueOf(&sample).Elem(), "")
		if err := os.WriteFile(recordPath(t, name), wire.Marshal(sample), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	samples, _ := filepath.Glob("testdata/v*/" + name)
	if len(samples) == 0 {
		t.Fatalf("no version has a sample %s", name)
	}
	for _, path := range samples {
		sent, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if message, err := wire.Unmarshal[T](sent); err != nil || !keeps(wire.Marshal(message), sent) {
			t.Errorf("%s is not read whole: %v", path, err)
		}
	}
}

func TestMessagesOfEveryVersionAreReadWhole(t *testing.T) {
	readsWhole[scheduling.Message](t)
	readsWhole[scheduling.Kind](t)
	readsWhole[workerwire.Setup](t)
	readsWhole[workerwire.Hello](t)
	readsWhole[workerwire.Order](t)
	readsWhole[workerwire.Report](t)
}

func TestALostFieldIsNoticed(t *testing.T) {
	before := wire.Marshal(scheduling.Message{Stop: &scheduling.Stop{Recall: true}})
	if keeps(wire.Marshal(scheduling.Message{Stop: &scheduling.Stop{}}), before) {
		t.Fatal("a message without the field passes")
	}
}
