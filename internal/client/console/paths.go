package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"forage/internal/client/remote"
)

// refuseURLs refuses a URL wherever a command's help asks for a path, so that none makes a folder called "s3:". A flag or an
// argument that takes URLs too says so in its help, as in `path|URL`.
func refuseURLs(command *cobra.Command, args []string) (err error) {
	command.Flags().Visit(func(flag *pflag.Flag) {
		if kind, _ := pflag.UnquoteUsage(flag); !slices.Contains([]string{"path", "file", "folder", "directory"}, kind) {
			return
		}
		values := []string{flag.Value.String()}
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			values = list.GetSlice()
		}
		for _, value := range values {
			err = cmp.Or(err, remote.RefuseAsPath(value, "given to --"+flag.Name))
		}
	})
	operand := command.Use[strings.LastIndexByte(command.Use, ' ')+1:]
	operand = strings.Trim(strings.Replace(operand, "[:rw]", "", 1), "[].")
	if operand == "FILE" || operand == "PATH" {
		for _, arg := range args {
			err = cmp.Or(err, remote.RefuseAsPath(arg, "given to `"+command.CommandPath()+"`"))
		}
	}
	if err != nil {
		return UsageError{Err: err}
	}
	return nil
}
