package service

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"forage/api"
	"forage/internal/files"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

// Put stores a file from a CAR stream and keeps it for the caller, under a name if one is given.
func (d *Data) Put(ctx context.Context, c Caller, file job.File, name string, content io.Reader) (api.Data, error) {
	return d.pin(ctx, c, file.CID, name, func() error { return d.receive(file, content) })
}

// Pin brings a file that the caller may read to this site, and keeps it, under a name if one is given.
func (d *Data) Pin(ctx context.Context, c Caller, ref, name string) (api.Data, error) {
	if err := c.Require(HomeTask); err != nil {
		return api.Data{}, err
	}
	data, err := d.lookUp(ctx, c, ref)
	if err != nil {
		return data, err
	} else if data.Kind == api.DataSet {
		return data, Refuse(api.CodeDataSet, "%s is a data set of this site, which is never evicted; "+
			"to keep this version of it, `forage data get` it and put that", data.Name)
	}
	return d.pin(ctx, c, data.CID, name, func() error {
		if _, err := d.curator.Bring(ctx, c.user, data.CID, nil); err != nil {
			return d.unavailable(c.user, data.CID, err)
		}
		return nil
	})
}

// pin keeps a file that bring puts into the cache. It checks the name twice: first so that no transfer is wasted,
// and again afterwards, because the name may have been taken during the transfer.
func (d *Data) pin(ctx context.Context, c Caller, cid, name string, bring func() error) (api.Data, error) {
	if c.keptFor != "" {
		return api.Data{}, Refuse(api.CodeNotForTasks, "site %s keeps only the files of your jobs; name it with --output instead",
			d.name)
	}
	if _, err := d.checkName(ctx, c, name, cid); err != nil {
		return api.Data{}, err
	}
	if err := d.settings.CheckRoom(); err != nil {
		return api.Data{}, err
	}
	if err := bring(); err != nil {
		return api.Data{}, err
	}
	warnings, err := d.checkName(ctx, c, name, cid)
	if err != nil {
		return api.Data{}, err
	}
	if err := d.curator.Pin(c.user, name, cid); err != nil {
		return api.Data{}, err
	}
	data, err := d.lookUp(ctx, c, cmp.Or(name, cid))
	data.Warnings = warnings
	return data, err
}

// checkName checks that the caller may give a name to a CID, and warns if that takes the name from another file.
func (d *Data) checkName(ctx context.Context, c Caller, name, cid string) (warnings []string, err error) {
	if name == "" {
		return nil, nil
	}
	if err := files.CheckName(name); err != nil {
		return nil, Refuse(api.CodeBadRequest, "%v", err)
	}
	old, err := d.lookUp(ctx, c, name)
	switch code := codeOf(err); {
	case err != nil && code == "":
		return nil, err
	case old.CID == cid || code == api.CodeNoSuchData:
		return nil, nil
	case c.foreign():
		return nil, Refuse(api.CodeNotForTasks,
			"the name %s is taken, and a task at another site may not move it; choose another", name)
	case code == api.CodeDataSet: // The name is that of a data set which cannot be used anyway.
		return nil, nil
	case old.Kind == api.DataSet:
		return []string{fmt.Sprintf("for you, %s no longer names this site's data set %s", name, old.CID)}, nil
	}
	return []string{fmt.Sprintf("%s now names the new content; the old stays until `forage data rm %s`", name, old.CID)}, nil
}

// Remove gives up a pin, or outputs that were left at a lender. The admin may name another owner than the caller.
func (d *Data) Remove(ctx context.Context, c Caller, ref, owner string) (data api.Data, err error) {
	if err := c.Require(HomeTask); err != nil {
		return data, err
	}
	owner = cmp.Or(owner, c.user)
	if owner != c.user {
		if err := c.requireAdmin("remove another user's data"); err != nil {
			return data, err
		}
	}
	pins, pinsErr := d.store.FindPins(ctx, owner, ref)
	left, leftErr := d.store.LeftAt(ctx, ref)
	left = slices.DeleteFunc(left, func(outputs store.Left) bool { return outputs.Owner != owner })
	switch {
	case pinsErr != nil || leftErr != nil:
		return data, cmp.Or(pinsErr, leftErr)
	case len(pins) > 0:
		data = api.Data{CID: pins[0].CID, Size: pins[0].Size, Kind: api.DataPinned, Owner: owner}
		if ref != data.CID {
			data.Name = ref
		}
		err = d.store.RemovePins(owner, data.CID, data.Name)
	case len(left) > 0:
		site := d.federation.Name(left[0].Lender)
		data = api.Data{CID: ref, Size: left[0].Size, Kind: api.DataLeft, Owner: owner, Job: left[0].Job, Site: site}
		data.Warnings, err = d.abandonLeft(ctx, owner, ref)
	default:
		if found, _ := d.lookUp(ctx, c, ref); found.Kind == api.DataSet {
			return data, Refuse(api.CodeForbidden, "%s is a data set, which only the admin can remove, in config.toml", ref)
		}
		return data, Refuse(api.CodeNoSuchData,
			"%s keeps no data called %.80q at site %s; `forage data ls` lists what there is", owner, ref, d.name)
	}
	d.cache.Drop(data.CID)
	data.Here = d.cache.Size(data.CID) > 0
	return data, err
}

// abandonLeft tells the lenders that they need no longer keep some outputs, unless a job of their owner still needs them.
func (d *Data) abandonLeft(ctx context.Context, owner, cid string) (warnings []string, err error) {
	awaiting, err := d.store.Awaiting(ctx, cid)
	if err != nil {
		return nil, err
	} else if slices.Contains(awaiting, owner) {
		return nil, Refuse(api.CodeDataInUse, "a job that has not ended needs %s; wait for that job, or cancel it", cid)
	}
	untold, err := d.curator.Abandon(ctx, owner, cid)
	for _, lender := range untold {
		site := d.federation.Name(scheduling.SiteID(lender.String()))
		warnings = append(warnings, fmt.Sprintf("site %s cannot be reached, and keeps its copy until its time is up", site))
	}
	return warnings, err
}
