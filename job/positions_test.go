package job

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func randomArray(random *rand.Rand) (array Array) {
	for first := random.IntN(5); first < 60; {
		r := Range{first, first + random.IntN(20), 1 + random.IntN(3)}
		array, first = append(array, r), r.Last+1+random.IntN(10)
	}
	return array
}

func has(array Array, index int) bool {
	_, found := array.Position(index)
	return found
}

func TestSetsOfTasksAgreeWithCountingOneByOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		array, some, others := randomArray(random), randomArray(random), randomArray(random)
		a, _ := array.Choose(some)
		b, _ := array.Choose(others)
		var indexes []int
		for position := range array.Count() {
			index := array.Index(position)
			inA, inB := has(some, index), has(others, index)
			got := [...]bool{a.Has(position), a.Plus(b).Has(position), a.Minus(b).Has(position), a.Among(b).Has(position)}
			if want := [...]bool{inA, inA || inB, inA && !inB, inA && inB}; got != want {
				t.Fatalf("index %d of %v, with %v and %v: got %v, want %v", index, array, some, others, got, want)
			}
			if inA {
				indexes = append(indexes, index)
			}
		}
		if a.Count() != len(indexes) {
			t.Fatalf("%v has %d of %v, and not %d", array, len(indexes), some, a.Count())
		}
		if again, _ := array.Choose(ArrayOf(indexes)); len(indexes) > 0 &&
			(!slices.Equal(again, a) || ArrayOf(indexes).Count() != a.Count()) {
			t.Fatalf("%v is written as %v", indexes, ArrayOf(indexes))
		}
	}
}

func TestAChoiceOfTooManySeparateTasksIsRefused(t *testing.T) {
	array := Array{{0, 9_999_999, 1}}
	if _, err := array.Choose(Array{{0, 9_999_999, 2}}); err == nil {
		t.Error("five million runs were accepted")
	}
	if chosen, err := (Array{{0, 9_999_998, 2}}).Choose(Array{{0, 9_999_998, 2}}); err != nil || len(chosen) != 1 {
		t.Errorf("a whole array with a step is %d runs: %v", len(chosen), err)
	}
}
