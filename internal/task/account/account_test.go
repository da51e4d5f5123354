package account

import (
	"reflect"
	"testing"

	"forage/internal/tests/e2e"
)

func TestNameServiceAgreesWithFiles(t *testing.T) {
	e2e.Need(t, "getent")
	fromService, err := lookupService("nobody")
	if err != nil {
		t.Fatal(err)
	}
	if fromService.GroupNames[fromService.GID] == "" {
		t.Errorf("its group has no name among %v", fromService.GroupNames)
	}
	fromService.GroupNames = nil
	fromFiles, err := lookupFiles("nobody", false)
	if err != nil || !reflect.DeepEqual(fromService, fromFiles) {
		t.Errorf("getent says %v; the files say %v (%v)", fromService, fromFiles, err)
	}
}

func TestANumberIsNoName(t *testing.T) {
	if found, err := Named("0"); err == nil {
		t.Errorf("the name 0 was taken for %s", found.Name)
	}
}
