// Package submit turns a command line into a submission: it reads a job file or a bare command, and merges the
// flags into it. Flags override the file. The package prints nothing and does not talk to a peer.
//
// A command uses it in three steps:
//
//	flags := submit.Register(set)              // before the set is parsed
//	plan, err := flags.Read(args, dashAt)      // or ReadCommand
//	submission, err := flags.Build(ctx, plan)
//
// A command with other names for its options can register these flags on a set of its own, and call that set's Set
// method for each option that it has translated. Errors that are the command line's fault are console.UsageError.
package submit
