package server

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"forage/api"
	"forage/identity"
	"forage/internal/peer/store"
	"forage/scheduling"
)

func (s *server) describeShare(share store.Grant) string {
	switch {
	case share.Site == store.AllSites:
		return "*"
	case share.User == "":
		return s.SiteName(share.Site)
	}
	return share.User + "@" + s.SiteName(share.Site)
}

// readShare reads SITE, USER@SITE or *.
func (s *server) readShare(with, cid string) (store.Grant, error) {
	if with == "*" {
		return store.Grant{CID: cid, Site: store.AllSites}, nil
	}
	at := strings.LastIndex(with, "@")
	user, name := with[:max(at, 0)], with[at+1:]
	for _, member := range s.Members() {
		id := scheduling.SiteID(member.ID.String())
		if (identity.Site{ID: string(id), Name: s.SiteName(id)}).In([]string{name}) && at != 0 && len(user) <= 256 {
			return store.Grant{CID: cid, Site: id, User: user}, nil
		}
	}
	return store.Grant{}, refuse(http.StatusNotFound, "%.80q is not SITE, USER@SITE or '*' with a site that `forage sites` lists; a user of this one is USER@%s", with, s.Credentials.Name)
}

func (s *server) pinned(r *request) (api.Data, error) {
	data, err := s.lookUpData(r, r.PathValue("ref"))
	switch {
	case err != nil || data.Kind == api.DataPinned:
		return data, err
	case data.Kind == api.DataSet:
		return data, refuse(http.StatusForbidden, "%s is a data set; the admin says in config.toml whom it is shared with", data.Name)
	}
	return data, refuse(http.StatusNotFound, "only data that you keep here can be shared; run `forage data pin %s` first", data.CID)
}

func (s *server) share(r *request) (api.Data, error) {
	data, err := s.pinned(r)
	if err != nil {
		return data, err
	}
	share, err := s.readShare(r.PathValue("with"), data.CID)
	if err != nil {
		return data, err
	}
	if share.Site != store.AllSites && !s.Keeper.Allows(share.Site) {
		return data, refuse(http.StatusForbidden, "this site's admin lets no files go to %s; see jobs.sites in config.toml", s.SiteName(share.Site))
	}
	if err := s.Store.AddShare(r.user, share); err != nil {
		return data, err
	}
	return s.pinned(r)
}

func (s *server) unshare(r *request) (api.Data, error) {
	data, err := s.pinned(r)
	if err != nil {
		return data, err
	}
	// The site may no longer be a member, so the share is found as it is shown.
	with := r.PathValue("with")
	named, _ := s.readShare(with, data.CID)
	shares, err := s.Store.Shares(r.Context(), r.user, data.CID)
	i := slices.IndexFunc(shares, func(share store.Grant) bool { return share == named || s.describeShare(share) == with })
	if err == nil && i < 0 {
		err = refuse(http.StatusNotFound, "%s is not shared with %.80q, but with: %s", r.PathValue("ref"), with, cmp.Or(strings.Join(data.SharedWith, ", "), "nobody"))
	}
	if err == nil {
		err = s.Store.RemoveShare(r.user, shares[i])
	}
	if err != nil {
		return data, err
	}
	return s.pinned(r)
}
