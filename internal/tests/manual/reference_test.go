package manual

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"forage/internal/client/cli"
	"forage/internal/lab/commands"
	"forage/internal/site/config"
	"forage/lrms"
)

const referenceHead = `# Reference

<!-- Made from the code by "go generate ./internal/tests/manual". Change the code, and not this file. -->

Every [command](#commands), and every key of [config.toml](#configtoml).

## Commands

Results go to standard output, and messages to standard error. The exit status is 0, 1 for a failure, or 2 for wrong usage.

`

func cell(text string) string {
	return strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`, "\n", " ").Replace(text)
}

func writeFlags(page *strings.Builder, flags *pflag.FlagSet) {
	if !flags.HasAvailableFlags() {
		return
	}
	page.WriteString("| flag | meaning |\n|---|---|\n")
	flags.VisitAll(func(flag *pflag.Flag) {
		value, usage := pflag.UnquoteUsage(flag)
		name := strings.TrimSpace("--" + flag.Name + " " + value)
		if flag.NoOptDefVal != "" && value != "" {
			name = "--" + flag.Name + "[=" + value + "]"
		}
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) && !strings.Contains(usage, "(default") {
			usage += " (default " + flag.DefValue + ")"
		}
		if !flag.Hidden {
			fmt.Fprintf(page, "| `%s` | %s |\n", strings.ReplaceAll(name, "|", `\|`), cell(usage))
		}
	})
	page.WriteString("\n")
}

// family lists a command and all below it that a user can see.
func family(command *cobra.Command) (all []*cobra.Command) {
	if command.Hidden {
		return nil
	}
	all = append(all, command)
	for _, below := range command.Commands() {
		all = append(all, family(below)...)
	}
	return all
}

func writeCommands(page *strings.Builder) {
	top := cli.Commands(commands.Section)
	var ordered []*cobra.Command
	page.WriteString("| for | commands |\n|---|---|\n")
	for _, group := range append(top.Groups(), &cobra.Group{Title: "Others:"}) {
		var links []string
		for _, command := range top.Commands() {
			if command.GroupID == group.ID && !command.Hidden {
				links, ordered = append(links, fmt.Sprintf("[%s](#forage-%[1]s)", command.Name())), append(ordered, family(command)...)
			}
		}
		fmt.Fprintf(page, "| %s | %s |\n", strings.TrimSuffix(group.Title, ":"), strings.Join(links, ", "))
	}
	page.WriteString("\n`forage completion SHELL` prints completions for bash, zsh or fish. All commands take these flags:\n\n")
	writeFlags(page, top.PersistentFlags())
	for _, command := range ordered {
		text := "Usage: " + command.UseLine()
		if command.Long != "" {
			text += "\n\n" + command.Long
		}
		if command.Example != "" {
			text += "\n\n" + command.Example
		}
		fmt.Fprintf(page, "### %s\n\n%s.\n\n```text\n%s\n```\n\n", command.CommandPath(), command.Short, text)
		writeFlags(page, command.LocalNonPersistentFlags())
	}
}

// fullConfig is the file of a new site, with every table that one can have.
func fullConfig(t *testing.T) string {
	settings := config.Default()
	settings.Driver, settings.Listen, settings.Batch.Kinds = "script", "0.0.0.0:4770", []lrms.KindSettings{{Name: "standard"}}
	settings.Batch.Script = lrms.Script{
		Submit: []string{"/path/to/submit"}, List: []string{"/path/to/list"},
		Cancel: []string{"/path/to/cancel"}, Capacity: []string{"/path/to/capacity"},
	}
	text, err := settings.Render()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Replace(string(text), `driver = "script"`, `driver = "local"`, 1)
}

func TestReferenceIsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString(referenceHead)
	writeCommands(&page)
	fmt.Fprintf(&page, "## config.toml\n\nThe values are the defaults. "+
		"`init` and `join` fill in the addresses and what they detect, and write `[batch]` only for a\n"+
		"batch system.\n\n```toml\n%s```\n", fullConfig(t))
	current(t, "docs/reference.md", page.String())
}

func TestTheConfigFileShowsEveryKey(t *testing.T) {
	text := fullConfig(t)
	var visit func(table reflect.Type)
	visit = func(table reflect.Type) {
		for field := range table.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
			if key != "" && key != "-" && !regexp.MustCompile(`(?m)^(# )?(`+key+` = |\[+(\w+\.)?`+key+`[\].])`).MatchString(text) {
				t.Errorf("the file that init writes does not show %s of %s", key, table)
			}
			inner := field.Type
			if inner.Kind() == reflect.Slice || inner.Kind() == reflect.Map {
				inner = inner.Elem()
			}
			if inner.Kind() == reflect.Struct && field.IsExported() {
				visit(inner)
			}
		}
	}
	visit(reflect.TypeFor[config.Config]())
}
