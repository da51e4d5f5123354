package released

import (
	"cmp"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"forage/internal/client/cli"
	"forage/internal/lab/commands"
	"forage/internal/site/config"
)

func TestCommandsAndFlagsStay(t *testing.T) {
	var lines []string
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		lines = append(lines, command.CommandPath())
		command.LocalFlags().VisitAll(func(f *pflag.Flag) {
			lines = append(lines, command.CommandPath()+" --"+f.Name)
			if f.Shorthand != "" {
				lines = append(lines, command.CommandPath()+" -"+f.Shorthand)
			}
		})
		for _, below := range command.Commands() {
			visit(below)
		}
	}
	visit(cli.Commands(commands.Section))
	hold(t, "commands.txt", lines)
}

func keys(prefix string, t reflect.Type) (all []string) {
	for t.Kind() == reflect.Slice || t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(field.Tag.Get("toml"), ","); key != "" && key != "-" {
			all = append(append(all, prefix+key), keys(prefix+key+".", field.Type)...)
		}
	}
	return all
}

func TestSettingsStay(t *testing.T) {
	hold(t, "config.txt", keys("", reflect.TypeFor[config.Config]()))
}

// The routes are read from the OpenAPI file, which another test compares with the server.
func TestRoutesStay(t *testing.T) {
	text, err := os.ReadFile("../../../api/openapi.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	var path string
	pathOrMethod := regexp.MustCompile(`(?m)^  (/\S*):|^    (get|put|post|delete):`)
	for _, match := range pathOrMethod.FindAllStringSubmatch(string(text), -1) {
		path = cmp.Or(match[1], path)
		if match[2] != "" {
			lines = append(lines, path+" "+match[2])
		}
	}
	hold(t, "routes.txt", lines)
}
