package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"forage/api"
	"forage/internal/files"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

// nameFor returns the name that a request wants for a CID, and a warning if that takes it from another.
func (s *server) nameFor(r *request, cid string) (name string, warnings []string, err error) {
	if name = r.URL.Query().Get("name"); name == "" {
		return "", nil, nil
	}
	if err := files.CheckName(name); err != nil {
		return "", nil, refuse(http.StatusBadRequest, "%v", err)
	}
	old, err := s.lookUpData(r, name)
	refusal, refused := errors.AsType[*api.Error](err)
	switch {
	case err != nil && !refused:
		return "", nil, err
	case old.CID == cid || refused && refusal.Status == http.StatusNotFound:
	case r.limited():
		return "", nil, refuse(http.StatusForbidden, "the name %s is taken, and a task at another site may not move it; choose another", name)
	case !refused:
		warning := fmt.Sprintf("%s now names the new content; the old stays until `forage data rm %s`", name, old.CID)
		if old.Kind == api.DataSet {
			warning = fmt.Sprintf("for you, %s no longer names this site's data set %s", name, old.CID)
		}
		warnings = append(warnings, warning)
	}
	return name, warnings, nil
}

// pin has bring get a file here, and then keeps it.
func (s *server) pin(r *request, cid string, bring func() error) (api.Data, error) {
	_, _, err := s.nameFor(r, cid)
	if err == nil {
		err = s.CheckRoom()
	}
	if err == nil {
		err = bring()
	}
	if err != nil {
		return api.Data{}, err
	}
	name, warnings, err := s.nameFor(r, cid) // it may have been taken meanwhile
	if err == nil {
		err = s.Keeper.Pin(r.user, name, cid)
	}
	if err != nil {
		return api.Data{}, err
	}
	data, err := s.lookUpData(r, cmp.Or(name, cid))
	data.Warnings = warnings
	return data, err
}

func (s *server) putData(r *request) (api.Data, error) {
	size, err := r.number("size")
	if err != nil {
		return api.Data{}, err
	}
	file := job.File{CID: r.PathValue("ref"), Size: int64(size)}
	return s.pin(r, file.CID, func() error { return s.receive(r, file) })
}

func (s *server) pinData(r *request) (api.Data, error) {
	data, err := s.lookUpData(r, r.PathValue("ref"))
	if err != nil {
		return data, err
	} else if data.Kind == api.DataSet {
		return data, refuse(http.StatusConflict, "%s is a data set of this site, which is never evicted; to keep this version of it, `forage data get` it and put that", data.Name)
	}
	return s.pin(r, data.CID, func() error {
		if _, err := s.Keeper.Bring(r.Context(), r.user, data.CID, nil); err != nil {
			return s.unavailable(r.user, data.CID, err)
		}
		return nil
	})
}

func (s *server) removeData(r *request) (data api.Data, err error) {
	ctx, ref, owner := r.Context(), r.PathValue("ref"), cmp.Or(r.URL.Query().Get("owner"), r.user)
	if owner != r.user {
		if err := r.needAdmin("remove another user's data"); err != nil {
			return data, err
		}
	}
	pins, pinsErr := s.Store.FindPins(ctx, owner, ref)
	left, leftErr := s.Store.LeftAt(ctx, ref)
	left = slices.DeleteFunc(left, func(outputs store.Left) bool { return outputs.Owner != owner })
	switch {
	case pinsErr != nil || leftErr != nil:
		return data, cmp.Or(pinsErr, leftErr)
	case len(pins) > 0:
		data = api.Data{CID: pins[0].CID, Size: pins[0].Size, Kind: api.DataPinned, Owner: owner}
		if ref != data.CID {
			data.Name = ref
		}
		err = s.Store.RemovePins(owner, data.CID, data.Name)
	case len(left) > 0:
		data = api.Data{CID: ref, Size: left[0].Size, Kind: api.DataLeft, Owner: owner, Job: left[0].Job, Site: s.SiteName(left[0].Lender)}
		data.Warnings, err = s.abandon(r, owner, ref)
	default:
		if found, _ := s.lookUpData(r, ref); found.Kind == api.DataSet {
			return data, refuse(http.StatusForbidden, "%s is a data set, which only the admin can remove, in config.toml", ref)
		}
		return data, refuse(http.StatusNotFound, "%s keeps no data called %.80q at site %s; `forage data ls` lists what there is", owner, ref, s.Credentials.Name)
	}
	s.Cache.Drop(data.CID)
	data.Here = s.Cache.Size(data.CID) > 0
	return data, err
}

func (s *server) abandon(r *request, owner, cid string) (warnings []string, err error) {
	if awaiting, err := s.Store.Awaiting(r.Context(), cid); err != nil || slices.Contains(awaiting, owner) {
		return nil, cmp.Or(err, error(refuse(http.StatusConflict, "a job that has not ended needs %s; wait for that job, or cancel it", cid)))
	}
	untold, err := s.Keeper.Abandon(r.Context(), owner, cid)
	for _, lender := range untold {
		warnings = append(warnings, fmt.Sprintf("site %s cannot be reached, and keeps its copy until its time is up", s.SiteName(scheduling.SiteID(lender.String()))))
	}
	return warnings, err
}
