package main

import (
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"forage/internal/client/cli"
	"forage/internal/lab/commands"
)

// writeManuals stages the man pages and the completions.
func (r *release) writeManuals() error {
	root, pages := cli.Commands(commands.Section), filepath.Join(r.stage, "man")
	if err := errors.Join(
		root.GenBashCompletionFileV2(filepath.Join(r.stage, "forage.bash"), true),
		root.GenZshCompletionFile(filepath.Join(r.stage, "forage.zsh")),
		root.GenFishCompletionFile(filepath.Join(r.stage, "forage.fish"), true),
		os.Mkdir(pages, 0o755),
	); err != nil {
		return err
	}
	prepareForMan(root)
	header := &doc.GenManHeader{Section: "1", Source: "Forage " + r.version, Manual: "Forage"}
	if err := doc.GenManTree(root, header, pages); err != nil {
		return err
	}
	names, err := filepath.Glob(filepath.Join(pages, "*.1"))
	for _, name := range names {
		err = errors.Join(err, compress(name))
	}
	return err
}

// prepareForMan escapes the help, which cobra reads as Markdown, and shows each flag with the name of its value.
func prepareForMan(command *cobra.Command) {
	escape := strings.NewReplacer("[", `\[`, "]", `\]`, "*", `\*`, "_", `\_`, "<", `\<`).Replace
	command.Use, command.Long = escape(command.Use), escape(command.Long)
	command.DisableAutoGenTag, command.DisableFlagsInUseLine = true, true
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if value, usage := pflag.UnquoteUsage(flag); value != "" {
			flag.DefValue, flag.Usage = value, escape(usage)
		}
	})
	for _, below := range command.Commands() {
		prepareForMan(below)
	}
}

func compress(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	file, err := os.Create(path + ".gz")
	if err != nil {
		return err
	}
	packer := gzip.NewWriter(file)
	_, err = packer.Write(text)
	return errors.Join(err, packer.Close(), file.Close())
}
