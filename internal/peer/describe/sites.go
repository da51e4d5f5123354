package describe

import (
	"cmp"
	"encoding/json"
	"slices"

	"forage/api"
	"forage/internal/peer/engine"
	"forage/scheduling"
)

// Site describes a member of the federation.
func Site(member *engine.Member) api.Site {
	site := api.Site{
		Name: member.Name, ID: string(member.Site), Self: member.Self, Online: member.Online,
		Avoided: member.Avoided, Idle: member.Idle,
		Lending: member.Online && !member.Closed && member.Cores() > 0, Cores: member.Cores(), Kinds: []api.Kind{},
	}
	if member.Online {
		site.FreeCores, site.Backlog = min(max(member.FreeCores(), 0), site.Cores), member.Backlog
		site.LikelyFreeSeconds = max(member.LikelyFreeFor, 0).Seconds()
	}
	if member.Age != nil {
		site.AgeSeconds = new(member.Age.Seconds())
	}
	for _, kind := range member.Kinds {
		attributes := map[string]json.RawMessage{}
		for name, value := range kind.Attributes {
			attributes[name], _ = value.MarshalJSON() // Every value has a form in JSON.
		}
		site.Kinds = append(site.Kinds, api.Kind{
			Name: kind.Name, Resources: kind.Node, Nodes: kind.Nodes, MaxTimeSeconds: kind.MaxTime.Seconds(), Attributes: attributes,
			Capabilities: kind.Capabilities.Names(), UncountedCores: kind.UncountedCores,
		})
	}
	return site
}

// Verdicts describes where a job stands with each site. This site stays first, and the others are put in order of name.
func Verdicts(decided []scheduling.Verdict) []api.Verdict {
	all := make([]api.Verdict, len(decided))
	for i, v := range decided {
		all[i] = api.Verdict{
			Site: v.Name, Status: string(v.Status), Code: string(v.Code), Detail: v.Detail,
			FetchBytes: v.FetchBytes, FetchSeconds: v.Fetch.Seconds(),
		}
	}
	slices.SortStableFunc(all[min(1, len(all)):], func(a, b api.Verdict) int { return cmp.Compare(a.Site, b.Site) })
	return all
}
