package httpapi

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"forage/api"
)

func TestEveryErrorCodeHasAStatusAndIsInTheManual(t *testing.T) {
	source, sourceErr := os.ReadFile("../../../api/errors.go")
	manual, manualErr := os.ReadFile("../../../docs/api.md")
	codes := regexp.MustCompile(`ErrorCode = "(\w+)"`).FindAllSubmatch(source, -1)
	if len(codes) == 0 || manualErr != nil {
		t.Fatal("found no codes, or no manual: ", sourceErr, manualErr)
	}
	for _, match := range codes {
		code := api.ErrorCode(match[1])
		if !slices.Contains(codesByStatus[statusOf(code)], code) {
			t.Errorf("%s has no status", code)
		}
		if row := fmt.Sprintf("| `%s` | %d |", code, statusOf(code)); !strings.Contains(string(manual), row) {
			t.Errorf("docs/api.md lacks the row %s", row)
		}
	}
}
