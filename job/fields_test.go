package job

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// These tests find the fields of a job by reflection, so a new field fails them until it is bounded, sized and
// passed on, or is listed here with the reason why it need not be.

// staysAtHome lists the fields of a Spec that reach neither its tasks nor its shape. A struct stands for all its fields.
var staysAtHome = map[string]string{
	"Gang.Seniority":        "the home puts it in its tickets",
	"Rank":                  "the home orders the lenders",
	"AfterAny":              "the home waits",
	"AfterFailure":          "the home waits",
	"Sealed":                "the home opens it for a task that asks",
	"Warnings":              "only its owner reads them",
	"InParentsFolder":       "the home delivers",
	"Comment":               "only its owner reads it",
	"WholeNode":             "the home raises the needs",
	"AllMemory":             "the home raises the needs",
	"NoRerunInPlace":        "the home decides whether a task runs again",
	"Hold":                  "the home waits",
	"BeginAt":               "the home waits",
	"MaxMemory":             "the home raises the memory",
	"RefreshedAt":           "the home delivers",
	"Inputs[].Source":       "only the submitter reads it",
	"Inputs[].URL":          "it is only shown",
	"Destinations":          "the home delivers the results",
	"Inputs[].Role":         "only the submitter reads it",
	"Sites":                 "the home chooses whom to ask",
	"Priority":              "the home orders its own queue",
	"NoRerun":               "the home decides whether a task runs again",
	"Retries":               "the home decides whether a task runs again",
	"AtOnce":                "the home counts the running tasks",
	"After":                 "the home holds the job back",
	"Notify":                "the home sends the message",
	"Parent":                "the home links the jobs",
	"CopiedAt":              "the home delivers the results",
	"AllowData":             "the home answers a task's requests for data",
	"Inputs[].Layout":       "the home lays out another job's outputs before any task is made",
	"Inputs[].Away":         "the home uses it to choose lenders, through Spec.Data",
	"Repeats.FillsRetry":    "the home fills it in as it binds a task",
	"Repeats.FinalExitCode": "the home decides whether a task runs again",
}

// anyValue lists the numbers of a Spec that Validate lets be as large, or as far below zero, as their type allows.
var anyValue = map[string]string{
	"Priority":         "it is only compared",
	"Gang.Seniority":   "it is only compared",
	"AtOnce":           "it is only compared",
	"LeaveOver":        "it is only compared",
	"CopiedAt":         "it is only compared",
	"RefreshedAt":      "the home replaces what the user sent",
	"Array[].Step":     "a step past the end of its range leaves one index",
	"Inputs[].Size":    "the home replaces what the user sent",
	"Checkpoint.Every": "the task's time limit comes first",
	"Checkpoint.Grace": "it only sets a timer",
}

// fullSpec is valid, and has something in each of its lists.
func fullSpec() Spec {
	return Spec{
		Name: "name", Command: []string{"cat"}, Env: []string{"KEY=value"}, Outputs: []string{"out"},
		Needs: Needs{Resources: Resources{Cores: 1}, Nodes: 1, Time: time.Hour}, Array: Array{{First: 1, Last: 1, Step: 1}},
		Inputs: []Input{{Path: "shared", CID: "all"}, {Path: "own", PerTask: []string{"one"}}},
		Launch: Launch{
			Dialect: Slurm, Programs: []Program{{OS: "linux", Arch: "arm64", Path: "cat"}}, Secrets: []string{"TOKEN"},
			TimeSignal: &TimeSignal{Signal: "USR1"},
		},
		Table: &Table{Columns: []string{"x"}, Rows: [][]string{{"1"}}}, Checkpoint: &Checkpointing{Path: "state", Signal: "USR1"},
		Sites: []string{"beta"}, After: []ID{"job"}, AllowData: []string{"data"}, Folder: "/home/ada",
		Notify: &Notify{Email: "ada@example.org"}, Destinations: []Destination{{Path: "out", URL: "s3://bucket/results"}},
		World: World{
			Mounts: []Mount{{Path: "/data"}}, Symlinks: []Symlink{{"/link", "data"}}, Origin: &Origin{Folder: "/home/ada"},
			Offer: &SystemOffer{Mounts: []Mount{{Path: "/usr", Kind: SystemMount}}, Symlinks: []Symlink{{"/bin", "usr/bin"}}},
		},
	}
}

// field is a text, number, truth value or list somewhere inside a struct.
type field struct {
	// path is like "Inputs[].Path".
	path string
	kind reflect.Kind
	// in finds the field in a value of the struct. It makes any pointer or list that is missing on the way.
	in func(root reflect.Value) reflect.Value
}

func fieldsOf[T any](t *testing.T) []field {
	return fieldsBelow(t, reflect.TypeFor[T](), "", reflect.Value.Elem)
}

func fieldsBelow(t *testing.T, of reflect.Type, path string, in func(reflect.Value) reflect.Value) (fields []field) {
	switch of.Kind() {
	case reflect.Struct:
		for i := range of.NumField() {
			inner := strings.TrimPrefix(path+"."+of.Field(i).Name, ".")
			fields = append(fields, fieldsBelow(t, of.Field(i).Type, inner, func(root reflect.Value) reflect.Value {
				return in(root).Field(i)
			})...)
		}
		return fields
	case reflect.Pointer:
		return fieldsBelow(t, of.Elem(), path, func(root reflect.Value) reflect.Value {
			if in(root).IsNil() {
				in(root).Set(reflect.New(of.Elem()))
			}
			return in(root).Elem()
		})
	case reflect.Slice:
		list := func(root reflect.Value) reflect.Value {
			if in(root).Len() == 0 {
				in(root).Set(reflect.MakeSlice(of, 1, 1))
			}
			return in(root)
		}
		// The inputs of fullSpec differ: the first has a CID, and the last has one for each task.
		items := fieldsBelow(t, of.Elem(), path+"[]", func(root reflect.Value) reflect.Value { return list(root).Index(0) })
		last := fieldsBelow(t, of.Elem(), path+"[]", func(root reflect.Value) reflect.Value {
			return list(root).Index(list(root).Len() - 1)
		})
		for i, item := range items {
			if strings.HasPrefix(item.path, "Inputs[].PerTask") {
				items[i] = last[i]
			}
		}
		return append(items, field{path, reflect.Slice, list})
	case reflect.String, reflect.Bool, reflect.Int, reflect.Int64, reflect.Uint8, reflect.Uint16, reflect.Uint64:
		return []field{{path, of.Kind(), in}}
	default:
		t.Fatalf("%s is a %s, which these tests must learn to change", path, of.Kind())
		return nil
	}
}

func (f field) listedIn(reasons map[string]string) bool {
	for path := range reasons {
		if rest, found := strings.CutPrefix(f.path, path); found && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			return true
		}
	}
	return false
}

// lengthen adds so many bytes to a text, or items to a list. It reports false for a field of fixed size.
func (f field) lengthen(root reflect.Value, by int) bool {
	switch value := f.in(root); f.kind {
	case reflect.String: // in the middle, so that a path, an address or a variable keeps its form
		text := value.String()
		value.SetString(text[:len(text)/2] + strings.Repeat("a", by) + text[len(text)/2:])
	case reflect.Slice:
		longer := reflect.MakeSlice(value.Type(), value.Len()+by, value.Len()+by)
		for i := range longer.Len() {
			longer.Index(i).Set(value.Index(i % value.Len()))
		}
		value.Set(longer)
	default:
		return false
	}
	return true
}

func TestValidateBoundsEveryTextAndListOfAJob(t *testing.T) {
	if spec := fullSpec(); spec.Validate() != nil {
		t.Fatal(spec.Validate())
	}
	const longestStoredList = 1 << 18 // the limit of package wire's decoder
	for _, f := range fieldsOf[Spec](t) {
		spec, by := fullSpec(), maxTaskBytes
		if f.kind == reflect.Slice {
			by = longestStoredList
		}
		lengthened := f.lengthen(reflect.ValueOf(&spec), by)
		if lengthened && spec.Validate() == nil {
			t.Errorf("Validate does not bound the length of %s", f.path)
		}
	}
}

func TestValidateBoundsEveryNumberOfAJob(t *testing.T) {
	for _, f := range fieldsOf[Spec](t) {
		if f.kind != reflect.Int && f.kind != reflect.Int64 {
			continue
		}
		accepted := slices.ContainsFunc([]int64{math.MinInt64, math.MaxInt64}, func(extreme int64) bool {
			spec := fullSpec()
			f.in(reflect.ValueOf(&spec)).SetInt(extreme)
			return spec.Validate() == nil
		})
		if accepted != f.listedIn(anyValue) {
			t.Errorf("%s must either be bounded by Validate or be listed in anyValue", f.path)
		}
	}
}

func TestSizeCountsEveryFieldOfATask(t *testing.T) {
	const added = 1000
	for _, f := range fieldsOf[Task](t) {
		var task Task
		f.in(reflect.ValueOf(&task))
		before := task.Size()
		lengthened := f.lengthen(reflect.ValueOf(&task), added)
		if lengthened && task.Size() < before+added {
			t.Errorf("Task.Size does not count %s", f.path)
		}
	}
}

func TestEveryFieldOfAJobIsPassedOnOrStaysAtHome(t *testing.T) {
	for _, f := range fieldsOf[Spec](t) {
		spec, changed := fullSpec(), fullSpec()
		spec.InPlace, changed.InPlace = true, true // only then does Folder reach the task
		f.in(reflect.ValueOf(&spec))
		switch value := f.in(reflect.ValueOf(&changed)); f.kind {
		case reflect.Slice:
			continue // its items are fields of their own
		case reflect.String:
			value.SetString(value.String() + "a")
		case reflect.Bool:
			value.SetBool(!value.Bool())
		case reflect.Uint8, reflect.Uint16, reflect.Uint64:
			value.SetUint(value.Uint() + 1)
		default:
			value.SetInt(value.Int() + 1)
		}
		passedOn := !reflect.DeepEqual(spec.Task(1), changed.Task(1)) || spec.Shape("ada") != changed.Shape("ada")
		if passedOn == f.listedIn(staysAtHome) {
			t.Errorf("%s must either be passed on by Spec.Task or Spec.Shape, or be listed in staysAtHome", f.path)
		}
	}
}
