// Forage lets independent sites lend each other idle cores, with no central broker.
//
// This one program is the command line, the peer and the worker. It joins the product's commands, in
// internal/client/cli, with those for experiments, in internal/lab/commands. The tests here drive the built binary,
// mostly through the scripts in testdata.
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
