package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/site/setup"
	"forage/internal/words"
	"forage/job"
)

func (a *app) nodes() *cobra.Command {
	var detect bool
	command := &cobra.Command{
		Use: "nodes", Short: "List this site's kinds of node, their machines and their routes",
		Long: "List this site's kinds of node: its own machine, those added by hand, and those of its batch system, with the\n" +
			"routes on which its own users and its guests get them.",
	}
	command.Flags().BoolVar(&detect, "detect", false, "read the cluster again, and bring the kinds in config.toml up to date")
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		list := a.client().Nodes
		if detect {
			list = a.detectNodes
		}
		nodes, err := list(ctx)
		if err != nil {
			return err
		}
		return a.Result(nodes, func() {
			a.printKinds(nodes.Kinds)
			if len(nodes.Kinds) == 0 {
				a.Say("this site has no nodes, so its jobs run at other sites")
			}
			for _, note := range nodes.Notes {
				a.Say("%s", note)
			}
			if detect && len(nodes.Notes) == 0 {
				a.Say("the kinds of node in config.toml are up to date")
			}
		})
	})
}

// detectNodes asks the peer, which has the batch system's environment. It does the work itself only if no peer runs.
func (a *app) detectNodes(ctx context.Context) (api.Nodes, error) {
	nodes, err := a.client().DetectNodes(ctx)
	if errors.Is(err, api.ErrUnreachable) && a.tunnel == nil && a.taskSocket() == "" {
		nodes = api.Nodes{Kinds: []api.OwnKind{}}
		nodes.Notes, err = setup.DetectNodes(ctx, a.Dir)
	}
	return nodes, err
}

func (a *app) printKinds(kinds []api.OwnKind) {
	if len(kinds) == 0 {
		return
	}
	rows := a.Table("KIND", "NODES", "CORES", "MEMORY", "GPUS", "FREE", "HOME ROUTES", "GUEST ROUTES", "HOSTS")
	for _, k := range kinds {
		gpus := "0"
		if k.GPUs > 0 {
			gpus = describeGPUs(k.GPUs, job.GPUChoice{GPUType: k.GPUModel, GPUMemory: k.GPUMemory})
		}
		rows.Row(k.Name, strconv.Itoa(k.Nodes), strconv.Itoa(k.Cores), job.FormatBytes(k.Memory), gpus, strconv.Itoa(k.FreeCores),
			describeRoutes(k.Routes, false), describeRoutes(k.Routes, true), cmp.Or(k.Hosts, "-"))
	}
	rows.Print()
}

func describeGPUs(count int, choice job.GPUChoice) string {
	text := words.Count(count, "GPU")
	if choice.GPUType != "" {
		text = fmt.Sprint(count, " ", choice.GPUType)
	}
	if choice.GPUMemory > 0 {
		text += " of " + job.FormatBytes(choice.GPUMemory)
	}
	return text
}

// describeRoutes gives each route as its partition, with the rest in brackets.
func describeRoutes(routes []api.Route, guests bool) string {
	var texts []string
	for _, r := range routes {
		var details []string
		add := func(wanted bool, detail string) {
			if wanted {
				details = append(details, detail)
			}
		}
		add(r.MaxTimeSeconds > 0, job.FormatDuration(time.Duration(r.MaxTimeSeconds)*time.Second))
		add(r.WholeNodes, "whole nodes")
		add(r.MinNodes > 0, fmt.Sprint(r.MinNodes, " nodes or more"))
		add(r.Account+r.QOS != "", job.Route{Account: r.Account, QOS: r.QOS}.String())
		if r.Guests == guests {
			texts = append(texts, cmp.Or(r.Partition, "pool")+strings.TrimSuffix("("+strings.Join(details, ", ")+")", "()"))
		}
	}
	return cmp.Or(strings.Join(texts, " "), "-")
}
