package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// workflowFile writes no-op steps, each of which awaits those that after names.
func workflowFile(b *testing.B, steps int, after func(step int) string) string {
	var text strings.Builder
	for step := range steps {
		fmt.Fprintf(&text, "[[step]]\nname = \"s%d\"\ncommand = [\"true\"]\n", step)
		if step > 0 {
			fmt.Fprintf(&text, "after = [%s]\n", after(step))
		}
	}
	path := filepath.Join(b.TempDir(), "workflow.toml")
	if err := os.WriteFile(path, []byte(text.String()), 0o644); err != nil {
		b.Fatal(err)
	}
	return path
}

func BenchmarkChainOf100RemoteSteps(b *testing.B) {
	net, file := federation(b, 3, 2), workflowFile(b, 100, func(step int) string { return fmt.Sprintf(`"s%d"`, step-1) })
	for b.Loop() {
		forage(b, net, "submit", file)
		forage(b, net, "wait", "last")
	}
}

// The site has no lender, so nothing runs beside the submits.
func BenchmarkAccept(b *testing.B) {
	graph := workflowFile(b, 10_000, func(step int) string { return fmt.Sprintf(`"s%d", "s%d"`, step/2, step/3) })
	for name, args := range map[string][]string{
		"GraphOf10000Steps": {graph}, "MillionTasks": {"--array", "1-1000000", "--", "true"},
	} {
		b.Run(name, func(b *testing.B) {
			net := federation(b, 0, 0)
			for b.Loop() {
				forage(b, net, append([]string{"submit", "--hold-for-site"}, args...)...)
			}
		})
	}
}
