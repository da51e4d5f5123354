// Forage lets independent sites lend each other idle cores, with no central broker.
package main

import (
	"context"
	"os"

	"forage/internal/client/cli"
	"forage/internal/lab/commands"
)

func main() {
	os.Exit(cli.Main(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr, commands.Section))
}
