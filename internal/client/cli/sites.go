package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/job"
)

func (a *app) sites() *cobra.Command {
	var where string
	command := &cobra.Command{
		Use:     "sites",
		Short:   "List the federation as this site sees it",
		Long:    "List the federation as this site sees it. --json shows every attribute that --require can ask for.",
		Example: "  forage sites --where 'gpus > 0 && free_cores >= 4'",
	}
	command.Flags().StringVar(&where, "where", "", "only sites where this `expression` holds")
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		sites, err := a.client().Sites(ctx, where)
		if err != nil {
			return err
		}
		return a.Result(sites, func() {
			rows := a.Table("NAME", "CORES", "FREE", "BACKLOG", "MEMORY", "GPUS", "STATUS")
			for _, site := range sites {
				if site.NotMember != "" {
					a.Warn([]string{site.NotMember})
				}
				var total job.Resources
				for _, kind := range site.Kinds {
					all := kind.Times(kind.Nodes)
					all.Memory -= kind.Memory / int64(max(kind.Cores, 1)) * int64(kind.UncountedCores)
					total = total.Plus(all)
				}
				rows.Row(site.Name, strconv.Itoa(site.Cores), strconv.Itoa(site.FreeCores), strconv.Itoa(site.Backlog),
					job.FormatBytes(total.Memory), strconv.Itoa(total.GPUs), siteStatus(&site))
			}
			rows.Print()
		})
	})
}

func siteStatus(site *api.Site) string {
	if site.NotApproved != "" {
		return siteState(site) + "; not approved: " + site.NotApproved
	}
	return siteState(site)
}

func siteState(site *api.Site) string {
	closed := ""
	if !site.Lending && site.Cores > 0 {
		closed = ", not lending"
	} else if site.LikelyFreeSeconds > 0 {
		closed = ", likely free for " + roughly(seconds(site.LikelyFreeSeconds))
	}
	switch {
	case site.Online && site.Avoided != "":
		return "avoided: " + site.Avoided
	case site.NotMember != "":
		return "this site, no longer a member"
	case site.Self:
		return "this site" + closed
	case site.AgeSeconds == nil:
		return "offline"
	}
	heard := "heard " + roughly(seconds(*site.AgeSeconds)) + " ago"
	if site.Online {
		return "online, " + heard + closed
	}
	return "offline, " + heard
}
