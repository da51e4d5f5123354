package gossip

import (
	"fmt"
	"reflect"
	"testing"

	"forage/internal/expr"
	"forage/internal/wire"
	"forage/scheduling"
)

func TestEveryKindMayHaveThousandsOfModules(t *testing.T) {
	modules := make([]string, 10_000)
	for i := range modules {
		modules[i] = fmt.Sprintf("package%05d/1.2.3", i)
	}
	kinds := make([]scheduling.Kind, maxKinds)
	for i := range kinds {
		attributes := expr.Attributes{"modules": expr.List(modules[min(i, 1):]), "gpus": expr.Number(i)}
		kinds[i] = scheduling.Kind{Name: fmt.Sprint("kind", i), Attributes: attributes}
	}
	encoded := wire.Marshal(packKinds(kinds))
	packed, err := wire.Unmarshal[[]scheduling.Kind](encoded)
	if err == nil {
		err = checkProfile(packed, "", len(encoded))
	}
	if err != nil || !reflect.DeepEqual(unpackKinds(packed), kinds) {
		t.Errorf("the kinds did not arrive as they were: %v", err)
	}
}
