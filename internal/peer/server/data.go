package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"forage/api"
	"forage/internal/files"
	"forage/internal/peer/replicas"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

func (s *server) receive(r *request, file job.File) error {
	err := s.Cache.Store(files.Arrival{File: file}, r.Body)
	if errors.Is(err, files.ErrCorrupt) || errors.Is(err, files.ErrBadCID) || errors.Is(err, io.ErrUnexpectedEOF) {
		return refuse(http.StatusUnprocessableEntity, "the upload was refused: %v; if the file was being written, try again once it is complete", err)
	}
	return s.noRoom(err)
}

// noRoom explains a cache that is at its limit. A full disk is explained for all requests alike.
func (s *server) noRoom(err error) error {
	if full, atLimit := errors.AsType[files.LimitError](err); atLimit {
		return refuse(http.StatusInsufficientStorage, "site %s has no room for it: %v; free some with `forage data rm`, or ask its admin for more", s.Credentials.Name, full)
	}
	return err
}

func (s *server) upload(r *request) (struct{}, error) {
	err := s.receive(r, job.File{CID: r.PathValue("cid")})
	if err == nil {
		s.Keeper.Uploaded(r.user, r.PathValue("cid"))
	}
	return struct{}{}, err
}

// lookUpData finds what a CID or a name stands for. A user's own name goes before a data set's.
func (s *server) lookUpData(r *request, ref string) (api.Data, error) {
	pins, err := s.Store.FindPins(r.Context(), r.user, ref)
	if err != nil {
		return api.Data{}, err
	} else if len(pins) > 0 {
		return s.describePin(r, pins[0])
	}
	for _, set := range s.Keeper.Sets(r.Context()) {
		if set.Name == ref && set.Problem != nil {
			return api.Data{}, refuse(http.StatusConflict, "the data set %s cannot be used now: %v", ref, set.Problem)
		} else if set.Name == ref || set.CID == ref && ref != "" {
			return describeSet(set), nil
		}
	}
	if files.CheckCID(ref) != nil {
		return api.Data{}, refuse(http.StatusNotFound, "%.80q is no CID, and no name of data that %s has at site %s; `forage data ls` lists the names, and `forage data put` makes one",
			ref, r.user, s.Credentials.Name)
	}
	return api.Data{CID: ref}, nil
}

func describeSet(set replicas.Set) api.Data {
	data := api.Data{CID: set.CID, Name: set.Name, Size: set.Size, Kind: api.DataSet, Here: set.Problem == nil, SharedWith: set.Share}
	if set.Problem != nil {
		data.Warnings = []string{fmt.Sprintf("the data set %s cannot be used now: %v", set.Name, set.Problem)}
	}
	return data
}

func (s *server) describePin(r *request, pin store.Pin) (api.Data, error) {
	data := api.Data{CID: pin.CID, Name: pin.Name, Size: pin.Size, Kind: api.DataPinned, Owner: pin.Owner, Here: s.Cache.Size(pin.CID) > 0}
	if !data.Here {
		data.Warnings = []string{fmt.Sprintf("this site's copy of %s was damaged or is gone; put it again, or fetch another site's with `forage data pin`", cmp.Or(pin.Name, pin.CID))}
	}
	if pin.Owner != r.user && !r.admin {
		return data, nil
	}
	shares, err := s.Store.Shares(r.Context(), pin.Owner, pin.CID)
	for _, share := range shares {
		data.SharedWith = append(data.SharedWith, s.describeShare(share))
	}
	slices.Sort(data.SharedWith)
	return data, err
}

func (s *server) listData(r *request) ([]api.Data, error) {
	ctx, owner, all := r.Context(), r.user, []api.Data{}
	var shared []store.Pin
	var err error
	if r.on("all") {
		owner, err = "", r.needAdmin("list every user's data")
	} else {
		shared, err = s.Store.SharedPins(ctx, s.self(), r.user)
	}
	own, ownErr := s.Store.Pins(ctx, owner)
	left, leftErr := s.Store.LeftFor(ctx, owner)
	if err = cmp.Or(err, ownErr, leftErr); err != nil {
		return nil, err
	}
	for i, pin := range slices.Concat(own, shared) {
		data, err := s.describePin(r, pin)
		if err != nil {
			return nil, err
		}
		if i >= len(own) {
			data.Kind = api.DataShared
		}
		all = append(all, data)
	}
	for _, set := range s.Keeper.Sets(ctx) {
		all = append(all, describeSet(set))
	}
	for _, outputs := range left {
		all = append(all, api.Data{
			CID: outputs.CID, Size: outputs.Size, Kind: api.DataLeft, Owner: outputs.Owner, Here: s.Cache.Size(outputs.CID) > 0,
			Job: outputs.Job, Site: s.SiteName(outputs.Lender),
		})
	}
	return all, nil
}

func (s *server) data(r *request) (api.Data, error) {
	data, err := s.lookUpToRead(r, r.PathValue("ref"))
	if err != nil {
		return data, err
	}
	readable, err := s.Keeper.MayRead(r.Context(), r.user, data.CID)
	if err != nil {
		return data, err
	}
	data.Arrived = s.Cache.Arrived(data.CID)
	var problem error
	if r.on("replicas") {
		found, err := s.Keeper.Survey(r.Context(), r.user, data.CID)
		for _, replica := range found {
			described := api.Replica{Site: s.SiteName(scheduling.SiteID(replica.Site.String()))}
			if replica.KeptFor > 0 {
				described.KeptUntil = new(time.Now().Add(replica.KeptFor).Truncate(time.Second))
			}
			data.Size, data.Replicas = cmp.Or(data.Size, replica.Size), append(data.Replicas, described)
		}
		readable, problem = readable || err == nil, err
	}
	if size := s.Cache.Size(data.CID); readable && size > 0 {
		data.Here, data.Size = true, size
		data.Replicas = slices.Insert(data.Replicas, 0, api.Replica{Site: s.SiteName(s.self())})
	} else if problem != nil {
		return data, s.unavailable(r.user, data.CID, problem)
	}
	return data, nil
}

// unavailable explains why a user cannot have a file.
func (s *server) unavailable(user, cid string, err error) error {
	switch {
	case errors.Is(err, files.ErrRefused):
		return refuse(http.StatusForbidden, "%s may not read %s; its owner can allow that with `forage data share %[2]s %[1]s@%[3]s`", user, cid, s.Credentials.Name)
	case errors.Is(err, files.ErrMissing):
		return refuse(http.StatusNotFound, "no site in reach has %s; check the CID, or store the content with `forage data put`", cid)
	case errors.Is(err, files.ErrCorrupt):
		return refuse(http.StatusBadGateway, "no site has a sound copy of %s (%v); store it again with `forage data put`", cid, err)
	case errors.Is(err, files.ErrFull):
		return s.noRoom(err)
	case errors.Is(err, context.Canceled):
		return err
	}
	return refuse(http.StatusBadGateway, "cannot get %s now (%v); try again once that site is back, and what has arrived is not sent twice", cid, err)
}
