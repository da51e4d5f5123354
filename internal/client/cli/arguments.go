package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/submit"
	"forage/internal/site/sitedir"
)

var (
	oneJob   = cobra.MatchAll(console.Arguments(`a job's ID, or "last"`, 1, 1), checkIDs)
	someJobs = cobra.MatchAll(console.Arguments(`a job's ID, or "last"`, 1, console.Unlimited), checkIDs)
)

func checkIDs(_ *cobra.Command, ids []string) error { return submit.CheckIDs(ids) }

// completeJob offers the IDs of the latest jobs to the shell's completion. It never opens the tunnel of --via, and
// gives up after a second.
func (a *app) completeJob(command *cobra.Command, _ []string, typed string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), time.Second)
	defer cancel()
	a.Dir, _ = sitedir.FindDir(a.DirFlag)
	jobs, _ := a.client().Jobs(ctx, api.Filter{Search: typed, Limit: 30})
	for _, j := range jobs {
		if strings.HasPrefix(string(j.ID), typed) {
			ids = append(ids, cobra.CompletionWithDesc(string(j.ID), console.Printable(j.Name)+", "+string(j.State)))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}
