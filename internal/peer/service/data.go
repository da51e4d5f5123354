package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"forage/api"
	"forage/internal/files"
	"forage/internal/peer/replicas"
	"forage/internal/peer/store"
	"forage/scheduling"
)

// Data stores, finds, sends and shares users' files. Its methods take a file by a "ref", which is a CID or a name.
// Package replicas decides who may read a file, and Data words the answer.
type Data struct {
	*thisSite
	store   *store.Store
	cache   *files.Cache
	curator *replicas.Curator
	keeping *Keeping
	log     *slog.Logger
}

// lookUp finds what a ref stands for. A user's own name for a file hides a data set with the same name.
func (d *Data) lookUp(ctx context.Context, c Caller, ref string) (api.Data, error) {
	pins, err := d.store.FindPins(ctx, c.user, ref)
	if err != nil {
		return api.Data{}, err
	} else if len(pins) > 0 {
		return d.describePin(ctx, c, pins[0])
	}
	for _, set := range d.curator.Sets(ctx) {
		if set.Name == ref && set.Problem != nil {
			return api.Data{}, Refuse(api.CodeDataSet, "the data set %s cannot be used now: %v", ref, set.Problem)
		} else if set.Name == ref || set.CID == ref && ref != "" {
			return describeSet(set), nil
		}
	}
	if files.CheckCID(ref) != nil {
		return api.Data{}, Refuse(api.CodeNoSuchData, "%.80q is no CID, and no name of data that %s has at site %s; "+
			"`forage data ls` lists the names, and `forage data put` makes one", ref, c.user, d.name)
	}
	return api.Data{CID: ref}, nil
}

// lookUpToRead is lookUp for a caller who wants the content. Names can be guessed, so a foreign task may use only
// those that its job was allowed.
func (d *Data) lookUpToRead(ctx context.Context, c Caller, ref string) (api.Data, error) {
	if c.foreign() && files.CheckCID(ref) != nil && !c.task.mayName(ref) {
		return api.Data{}, Refuse(api.CodeNotForTasks, "a task at another site may not read data by the name %.80q; "+
			"give its CID, or submit the job with --allow-data %.80[1]q", ref)
	}
	if err := d.checkVisitorReads(ctx, c, ref); err != nil {
		return api.Data{}, err
	}
	return d.lookUp(ctx, c, ref)
}

func describeSet(set replicas.Set) api.Data {
	data := api.Data{
		CID: set.CID, Name: set.Name, Size: set.Size, Kind: api.DataSet,
		Here: set.Problem == nil, SharedWith: set.Share,
	}
	if set.Problem != nil {
		data.Warnings = []string{fmt.Sprintf("the data set %s cannot be used now: %v", set.Name, set.Problem)}
	}
	return data
}

// describePin tells only the pin's owner and the admin whom it is shared with.
func (d *Data) describePin(ctx context.Context, c Caller, pin store.Pin) (api.Data, error) {
	data := api.Data{
		CID: pin.CID, Name: pin.Name, Size: pin.Size, Kind: api.DataPinned,
		Owner: pin.Owner, Here: d.cache.Size(pin.CID) > 0,
	}
	if !data.Here {
		data.Warnings = []string{fmt.Sprintf("this site's copy of %s was damaged or is gone; "+
			"put it again, or fetch another site's with `forage data pin`", cmp.Or(pin.Name, pin.CID))}
	}
	if pin.Owner != c.user && !c.admin {
		return data, nil
	}
	shares, err := d.store.Shares(ctx, pin.Owner, pin.CID)
	for _, share := range shares {
		data.SharedWith = append(data.SharedWith, d.describeShare(share))
	}
	slices.Sort(data.SharedWith)
	return data, err
}

// List gives the caller's pins, those that are shared with the caller, the site's data sets, and the caller's outputs
// that were left at lenders. With everyones, the admin gets those of all users.
func (d *Data) List(ctx context.Context, c Caller, everyones bool) ([]api.Data, error) {
	if err := c.Require(HomeTask); err != nil {
		return nil, err
	}
	owner, all := c.user, []api.Data{}
	var shared []store.Pin
	var err error
	if everyones {
		owner, err = "", c.requireAdmin("list every user's data")
	} else {
		shared, err = d.store.SharedPins(ctx, d.id, c.user)
	}
	if err != nil {
		return nil, err
	}
	own, ownErr := d.store.Pins(ctx, owner)
	left, leftErr := d.store.LeftFor(ctx, owner)
	if err := cmp.Or(ownErr, leftErr); err != nil {
		return nil, err
	}
	for i, pin := range slices.Concat(own, shared) {
		data, err := d.describePin(ctx, c, pin)
		if err != nil {
			return nil, err
		}
		if i >= len(own) {
			data.Kind = api.DataShared
		}
		all = append(all, data)
	}
	for _, set := range d.curator.Sets(ctx) {
		all = append(all, describeSet(set))
	}
	for _, outputs := range left {
		all = append(all, api.Data{
			CID: outputs.CID, Size: outputs.Size, Kind: api.DataLeft, Owner: outputs.Owner, Here: d.cache.Size(outputs.CID) > 0,
			Job: outputs.Job, Site: d.federation.Name(outputs.Lender),
		})
	}
	return all, nil
}

// Get describes one file. With withReplicas it also asks the federation which sites have it.
// It tells of this site's copy only if the caller may read the file.
func (d *Data) Get(ctx context.Context, c Caller, ref string, withReplicas bool) (api.Data, error) {
	data, err := d.lookUpToRead(ctx, c, ref)
	if err != nil {
		return data, err
	}
	readable, err := d.curator.MayRead(ctx, c.user, data.CID)
	if err != nil {
		return data, err
	}
	data.Arrived = d.cache.Arrived(data.CID)
	var surveyErr error
	if withReplicas {
		surveyErr = d.addReplicas(ctx, c, &data)
		readable = readable || surveyErr == nil
	}
	if size := d.cache.Size(data.CID); readable && size > 0 {
		data.Here, data.Size = true, size
		data.Replicas = slices.Insert(data.Replicas, 0, api.Replica{Site: d.federation.Name(d.id)})
	} else if surveyErr != nil {
		return data, d.unavailable(c.user, data.CID, surveyErr)
	}
	return data, nil
}

func (d *Data) addReplicas(ctx context.Context, c Caller, data *api.Data) error {
	found, err := d.curator.Survey(ctx, c.user, data.CID)
	for _, replica := range found {
		described := api.Replica{Site: d.federation.Name(scheduling.SiteID(replica.Site.String()))}
		if replica.KeptFor > 0 {
			described.KeptUntil = new(time.Now().Add(replica.KeptFor).Truncate(time.Second))
		}
		data.Size, data.Replicas = cmp.Or(data.Size, replica.Size), append(data.Replicas, described)
	}
	return err
}

// unavailable explains why a user cannot have a file.
func (d *Data) unavailable(user, cid string, err error) error {
	switch {
	case errors.Is(err, files.ErrRefused):
		return Refuse(api.CodeForbidden,
			"%s may not read %s; its owner can allow that with `forage data share %[2]s %[1]s@%[3]s`", user, cid, d.name)
	case errors.Is(err, files.ErrMissing):
		return Refuse(api.CodeNoSuchData, "no site in reach has %s; check the CID, or store the content with `forage data put`", cid)
	case errors.Is(err, files.ErrCorrupt):
		return Refuse(api.CodeDataDamaged, "no site has a sound copy of %s (%v); store it again with `forage data put`", cid, err)
	case errors.Is(err, files.ErrFull):
		return d.explainFullCache(err)
	case errors.Is(err, context.Canceled):
		return err
	}
	return Refuse(api.CodeSiteUnreachable,
		"cannot get %s now (%v); try again once that site is back, and what has arrived is not sent twice", cid, err)
}

// explainFullCache words the error of a cache that is at its limit. Service.Explain does so for a full disk.
func (d *Data) explainFullCache(err error) error {
	if full, atLimit := errors.AsType[files.LimitError](err); atLimit {
		return Refuse(api.CodeCacheFull,
			"site %s has no room for it: %v; free some with `forage data rm`, or ask its admin for more", d.name, full)
	}
	return err
}
