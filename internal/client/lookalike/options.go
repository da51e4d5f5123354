package lookalike

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"forage/internal/version"
)

// options reads a command line as Slurm's commands do: options may follow operands, letters may be joined, and a long name may be
// cut short.
type options struct {
	*pflag.FlagSet
	out io.Writer
}

func newOptions(command string, out io.Writer) *options {
	o := &options{pflag.NewFlagSet(command, pflag.ContinueOnError), out}
	o.SetOutput(io.Discard)
	return o
}

// list adds an option whose values are joined by commas, and which may be repeated. Further names follow the first, after blanks.
func (o *options) list(names, letter string) *[]string {
	values := new([]string)
	for name := range strings.FieldsSeq(names) {
		o.FuncP(name, letter, "", func(text string) error {
			*values = append(*values, strings.FieldsFunc(text, func(r rune) bool { return r == ',' })...)
			return nil
		})
		letter = ""
	}
	return values
}

// accept adds switches that change nothing here, each written as NAME or NAME:LETTER.
func (o *options) accept(switches string) {
	for text := range strings.FieldsSeq(switches) {
		name, letter, _ := strings.Cut(text, ":")
		o.BoolP(name, letter, false, "")
	}
}

// parse returns the operands. For --help and --version it prints the answer, and returns a Status of 0.
func (o *options) parse(args []string) ([]string, error) {
	wantsHelp, wantsVersion := o.Bool("help", false, ""), o.BoolP("version", "V", false, "")
	o.BoolVar(wantsHelp, "usage", false, "")
	var names []string
	o.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	o.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(complete(name, names))
	})
	err := o.Parse(args)
	switch _, isUnknown := errors.AsType[*pflag.NotExistError](err); {
	case *wantsHelp || errors.Is(err, pflag.ErrHelp):
		fmt.Fprintf(o.out, "This is Forage's look-alike of Slurm's %s. It takes these options:\n--%s\n", o.Name(),
			strings.Join(names, "\n--"))
		return nil, Status(0)
	case *wantsVersion:
		fmt.Fprintf(o.out, "slurm %s\n", slurmVersion)
		return nil, Status(0)
	case isUnknown:
		return nil, fmt.Errorf("%w; `%s --help` lists the options that Forage %s takes", err, o.Name(), version.String())
	}
	return o.Args(), err
}

// parseAlone is for a command that takes no operand.
func (o *options) parseAlone(args []string) error {
	operands, err := o.parse(args)
	if err == nil && len(operands) > 0 {
		return fmt.Errorf("%.40q is no option; `%s --help` lists those that there are", operands[0], o.Name())
	}
	return err
}

// complete returns the one name that begins with a text, or else the text. A name also stands for its own plural.
func complete(text string, names []string) string {
	longer := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, text) })
	if len(longer) == 1 || len(longer) == 2 && longer[0]+"s" == longer[1] && text != longer[1] {
		return longer[0]
	}
	return text
}
