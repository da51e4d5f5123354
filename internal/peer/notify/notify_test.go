package notify

import "testing"

func TestAHookMayLeaveAProcessBehind(t *testing.T) {
	// The process lasts until the test's folder is removed.
	script := `while [ -d "$0" ]; do sleep 0.1; done &`
	if err := Hook(t.Context(), []string{"sh", "-c", script, t.TempDir()}, &Notice{}); err != nil {
		t.Fatal(err)
	}
}
