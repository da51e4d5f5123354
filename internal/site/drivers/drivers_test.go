package drivers_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"forage/internal/client/cli"
	"forage/internal/site/config"
	"forage/internal/site/drivers"
	"forage/internal/site/sitedir"
	"forage/job"
	"forage/lrms"
)

func forage(t *testing.T, args ...string) (status int, output string) {
	var text strings.Builder
	status = cli.Main(t.Context(), args, strings.NewReader(""), &text, &text)
	return status, text.String()
}

func TestOneEntryIsAllThatANewDriverNeeds(t *testing.T) {
	const name = "novel"
	dir := sitedir.Dir(t.TempDir())
	initSite := []string{"--dir", string(dir), "init", "--name", "a", "--listen", "127.0.0.1:0", "--driver", name, "--qos", "low"}
	unknown := config.Default()
	unknown.Driver = name
	list := strings.Join(drivers.Names(), ", ")
	if err := unknown.Validate(); err == nil || !strings.Contains(err.Error(), list) {
		t.Errorf("the config's check, without the entry: %v", err)
	}
	if status, output := forage(t, initSite...); status == 0 || !strings.Contains(output, list) {
		t.Errorf("init, without the entry: %d, %s", status, output)
	}

	detect := func(_ context.Context, given lrms.Settings) (lrms.Settings, error) {
		given.Tag, given.Kinds = "tag", []lrms.KindSettings{{Name: "node", Nodes: 1, Cores: 2, Memory: job.Size{Bytes: 4 << 30}}}
		return given, nil
	}
	var opened lrms.Settings
	drivers.AddForTest(t, name, detect, func(settings lrms.Settings, _ string) (lrms.Batch, error) {
		opened = settings
		return nil, nil
	})
	if _, help := forage(t, "init", "--help"); !strings.Contains(help, name) {
		t.Errorf("init's help lacks the driver:\n%s", help)
	}
	if status, output := forage(t, initSite...); status != 0 {
		t.Fatalf("init: %d, %s", status, output)
	}
	text, err := os.ReadFile(dir.Config())
	if err != nil || !strings.Contains(string(text), `"script", "novel"`) {
		t.Errorf("the config's comment lacks the driver: %v", err)
	}
	settings, err := config.Load(dir.Config())
	if err != nil || !settings.UsesBatch() {
		t.Fatalf("the config's check: %v", err)
	}
	_, err = drivers.Open(settings.Driver, settings.Batch.Settings, dir.Batch())
	if err != nil || opened.QOS != "low" || len(opened.Kinds) != 1 {
		t.Errorf("the driver was opened with %+v: %v", opened, err)
	}
}

func TestEveryDriversFolderHasAnEntry(t *testing.T) {
	entries, err := os.ReadDir("../../../lrms")
	if err != nil {
		t.Fatal(err)
	}
	var folders []string
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != "internal" && entry.Name() != "testdata" {
			folders = append(folders, entry.Name())
		}
	}
	if names := slices.Sorted(slices.Values(drivers.Names())); !slices.Equal(names, folders) {
		t.Errorf("the registry has %q, and lrms has the folders %q", names, folders)
	}
}
