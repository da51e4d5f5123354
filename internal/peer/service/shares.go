package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"forage/api"
	"forage/internal/peer/store"
	"forage/internal/words"
)

// Share lets others read one of the caller's pins. They are named as SITE, as USER@SITE, or as * for all members.
func (d *Data) Share(ctx context.Context, c Caller, ref, with string) (api.Data, error) {
	data, err := d.ownPin(ctx, c, ref)
	if err != nil {
		return data, err
	}
	share, err := d.parseShare(with, data.CID)
	if err != nil {
		return data, err
	}
	if share.Site != store.AllSites && !d.curator.Allows(share.Site) {
		return data, Refuse(api.CodeForbidden,
			"this site's admin lets no files go to %s; see `forage members`, and jobs.sites in config.toml",
			d.federation.Name(share.Site))
	}
	if err := d.store.AddShare(c.user, share); err != nil {
		return data, err
	}
	return d.ownPin(ctx, c, ref)
}

// Unshare takes back what Share has allowed.
func (d *Data) Unshare(ctx context.Context, c Caller, ref, with string) (api.Data, error) {
	data, err := d.ownPin(ctx, c, ref)
	if err != nil {
		return data, err
	}
	shares, err := d.store.Shares(ctx, c.user, data.CID)
	if err != nil {
		return data, err
	}
	// The site may no longer be a member, so a share is also found by the text that it is shown as.
	parsed, _ := d.parseShare(with, data.CID)
	i := slices.IndexFunc(shares, func(share store.Grant) bool { return share == parsed || d.describeShare(share) == with })
	if i < 0 {
		others := cmp.Or(strings.Join(data.SharedWith, ", "), "nobody")
		return data, Refuse(api.CodeNoSuchShare, "%s is not shared with %.80q, but with: %s", ref, with, others)
	}
	if err := d.store.RemoveShare(c.user, shares[i]); err != nil {
		return data, err
	}
	return d.ownPin(ctx, c, ref)
}

// ownPin refuses a file that the caller has not pinned, since only such a file can be shared.
func (d *Data) ownPin(ctx context.Context, c Caller, ref string) (api.Data, error) {
	if err := c.Require(HomeTask); err != nil {
		return api.Data{}, err
	}
	data, err := d.lookUp(ctx, c, ref)
	switch {
	case err != nil || data.Kind == api.DataPinned:
		return data, err
	case data.Kind == api.DataSet:
		return data, Refuse(api.CodeForbidden, "%s is a data set; the admin says in config.toml whom it is shared with", data.Name)
	}
	return data, Refuse(api.CodeNoSuchData, "only data that you keep here can be shared; run `forage data pin %s` first", data.CID)
}

func (d *Data) parseShare(with, cid string) (store.Grant, error) {
	const longestUser = 256
	if with == "*" {
		return store.Grant{CID: cid, Site: store.AllSites}, nil
	}
	user, name, hasUser := words.SplitUser(with)
	if id, err := d.findMember(name); err == nil && (user != "" || !hasUser) && len(user) <= longestUser {
		return store.Grant{CID: cid, Site: id, User: user}, nil
	}
	return store.Grant{}, Refuse(api.CodeNoSuchSite,
		"%.80q is not SITE, USER@SITE or '*' with a site that `forage sites` lists; a user of this one is USER@%s", with, d.name)
}

func (d *Data) describeShare(share store.Grant) string {
	switch {
	case share.Site == store.AllSites:
		return "*"
	case share.User == "":
		return d.federation.Name(share.Site)
	}
	return words.UserAt(share.User, d.federation.Name(share.Site))
}
