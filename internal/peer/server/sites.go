package server

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	"forage/api"
	"forage/scheduling"
)

func (s *server) peer(r *request) (api.Peer, error) {
	c := s.Credentials
	peer := api.Peer{Name: c.Name, ID: c.ID.String(), Federation: c.Federation.String(), User: r.user, Admin: r.admin, Warning: s.expiryWarning(r)}
	peer.NotMember = s.notMember()
	err := s.Decide(r.Context(), func(site *scheduling.Site, _ scheduling.Time) { peer.NotLending = site.NotLending() })
	return peer, err
}

func (s *server) sites(r *request) ([]api.Site, error) {
	var problem error
	sites := []api.Site{}
	if err := s.Decide(r.Context(), func(site *scheduling.Site, now scheduling.Time) {
		entries := site.Sites(now)
		if condition := r.URL.Query().Get("where"); condition != "" {
			entries, problem = site.Where(entries, condition)
		}
		for _, entry := range entries {
			described := describeSite(entry, now, site.Reachable(now, entry))
			described.Self, described.Avoided = entry.Site == s.self(), site.Avoided(entry.Site, r.user)
			described.Idle = described.Self && site.Idle()
			if described.Self {
				described.Name, described.NotMember = s.SiteName(entry.Site), s.notMember()
			}
			sites = append(sites, described)
		}
	}); err != nil {
		return nil, err
	}
	if problem != nil {
		return nil, refuse(http.StatusBadRequest, "bad --where: %v", problem)
	}
	slices.SortFunc(sites, func(a, b api.Site) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return sites, nil
}

func describeSite(entry scheduling.Entry, now scheduling.Time, online bool) api.Site {
	site := api.Site{Name: entry.Name, ID: string(entry.Site), Online: online, Lending: online && !entry.Closed && entry.Cores() > 0, Cores: entry.Cores(), Kinds: []api.Kind{}}
	if online {
		site.FreeCores, site.Backlog = min(max(entry.FreeCores(), 0), site.Cores), entry.Backlog
	}
	if entry.At != scheduling.LongAgo {
		site.AgeSeconds = new((now - entry.At).Seconds())
	}
	for _, kind := range entry.Kinds {
		attributes := map[string]json.RawMessage{}
		for name, value := range kind.Attributes {
			attributes[name], _ = value.MarshalJSON() // it has a form for every value
		}
		site.Kinds = append(site.Kinds, api.Kind{
			Name: kind.Name, Resources: kind.Node, Nodes: kind.Nodes, MaxTimeSeconds: kind.MaxTime.Seconds(), Attributes: attributes,
		})
	}
	return site
}

// verdicts keeps this site first, and puts the others in order of name.
func verdicts(decided []scheduling.Verdict) []api.Verdict {
	all := make([]api.Verdict, len(decided))
	for i, v := range decided {
		all[i] = api.Verdict{Site: v.Name, Status: string(v.Status), Detail: v.Detail, FetchBytes: v.FetchBytes, FetchSeconds: v.Fetch.Seconds()}
	}
	slices.SortStableFunc(all[min(1, len(all)):], func(a, b api.Verdict) int { return cmp.Compare(a.Site, b.Site) })
	return all
}
