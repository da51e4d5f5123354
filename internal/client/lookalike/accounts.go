package lookalike

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"

	"forage/api"
	"forage/internal/client/jobfile/draft"
)

// This file answers the questions by which engines check an account. Forage has none of its own, and takes any.

// association says that a user may charge an account.
type association struct{ user, account string }

var associationFields = []field[association]{
	{"Account", 10, func(a association) string { return a.account }},
	{"User", 10, func(a association) string { return a.user }},
	{"Cluster", 10, func(association) string { return partition }},
	{"DefaultAccount", 10, func(a association) string { return a.account }},
	{"Partition", 10, func(association) string { return "" }},
	{"QOS", 20, func(association) string { return "normal" }},
}

func (s *Site) sacctmgr(ctx context.Context, o *options, args []string) error {
	table := newTable(o)
	o.accept("associations:s immediate:i quiet:Q readonly:r")
	words, err := o.parse(args)
	if err != nil {
		return err
	}
	if len(words) < 2 || !draft.OneOf(strings.ToLower(words[0]), "list show") ||
		!draft.OneOf(strings.ToLower(words[1]), "user users assoc association associations account accounts") {
		return errors.New("only users, accounts and associations can be listed; `forage usage` reports what was used")
	}
	names := []string{"User", "Account"}
	for _, word := range words {
		if key, value, _ := strings.Cut(word, "="); strings.EqualFold(key, "format") {
			names = strings.Split(value, ",")
		}
	}
	return s.printAssociations(ctx, o, args, table, names)
}

func (s *Site) sshare(ctx context.Context, o *options, args []string) error {
	table, names := newTable(o), o.list("format", "o")
	o.list("users", "u")
	o.accept("Users:U all:a")
	if err := o.parseAlone(args); err != nil {
		return err
	} else if len(*names) == 0 {
		*names = []string{"Account", "User"}
	}
	return s.printAssociations(ctx, o, args, table, *names)
}

// printAssociations leaves the answer to the real command, where the site has a cluster whose accounts a job could name.
// Elsewhere it lists the account that sbatch would use.
func (s *Site) printAssociations(ctx context.Context, o *options, args []string, t table, names []string) error {
	fields, err := chooseFields(names, associationFields)
	if err != nil {
		return err
	}
	if program, err := exec.LookPath(o.Name()); err == nil && s.hasCluster(ctx) {
		command := exec.CommandContext(ctx, program, args...)
		command.Stdout, command.Stderr = s.Stdout, s.Stderr
		return command.Run()
	}
	peer, err := ask(ctx, s, s.Client.Peer)
	if err != nil {
		return err
	}
	var rows []association
	if account := os.Getenv("SBATCH_ACCOUNT"); account != "" {
		rows = append(rows, association{peer.User, account})
	}
	return printTable(s.Stdout, t, fields, rows)
}

// hasCluster reports whether the site on this machine runs its tasks in a batch system.
func (s *Site) hasCluster(ctx context.Context) bool {
	if s.InTask || s.Remote {
		return false
	}
	nodes, _ := ask(ctx, s, s.Client.Nodes) // the caller's next question reports a peer that is away
	return slices.ContainsFunc(nodes.Kinds, func(kind api.OwnKind) bool { return len(kind.Routes) > 0 })
}
