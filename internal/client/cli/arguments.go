package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/site/sitedir"
)

const unlimited = -1

func arguments(what string, least, most int) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("give %s", what)
		case most != unlimited && len(args) > most:
			return fmt.Errorf("unexpected argument %q", args[most])
		}
		return nil
	}
}

var (
	oneJob   = cobra.MatchAll(arguments(`a job's ID, or "last"`, 1, 1), checkIDs)
	someJobs = cobra.MatchAll(arguments(`a job's ID, or "last"`, 1, unlimited), checkIDs)
)

func checkIDs(_ *cobra.Command, ids []string) error {
	for _, id := range ids {
		if strings.Trim(id, ".") == "" {
			return fmt.Errorf("%q is not a job's ID; if it came from `forage submit`, that failed", id)
		}
	}
	return nil
}

// completeJob offers the shell the latest jobs' IDs. It never logs in anywhere, nor waits long.
func (a *app) completeJob(command *cobra.Command, _ []string, typed string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), time.Second)
	defer cancel()
	a.dir, _ = sitedir.FindDir(a.dirFlag)
	jobs, _ := a.client().Jobs(ctx, api.Filter{Search: typed, Limit: 30})
	for _, j := range jobs {
		if strings.HasPrefix(string(j.ID), typed) {
			ids = append(ids, cobra.CompletionWithDesc(string(j.ID), printable(j.Name)+", "+string(j.State)))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}
