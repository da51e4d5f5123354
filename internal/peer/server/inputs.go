package server

import (
	"errors"
	"net/http"

	"forage/internal/files"
	"forage/job"
)

// resolveInputs turns names into CIDs, checks that the caller may use each input, and notes its size
// and whether this site lacks it. A preview comes before the uploads, whose sizes are then given.
// Known has those that were resolved before, since the steps of a workflow repeat them.
func (s *server) resolveInputs(r *request, spec *job.Spec, known map[string]job.Input, preview bool) error {
	resolve := func(ref string, size int64) (found job.Input, err error) {
		if preview && size > 0 && files.CheckCID(ref) == nil {
			return job.Input{CID: ref, Size: size}, nil
		}
		if found = known[ref]; found.CID == "" {
			found, err = s.resolveInput(r, ref)
			known[ref] = found
		}
		return found, err
	}
	for i := range spec.Inputs {
		input := &spec.Inputs[i]
		if input.From != "" {
			if input.CID != "" || len(input.PerTask) > 0 {
				return refuse(http.StatusBadRequest, "the input %.200q is the outputs of job %s, and so takes no CID", input.Path, input.From)
			}
			continue
		}
		given := input.Size
		if input.Size, input.Away = 0, false; len(input.PerTask) == 0 {
			found, err := resolve(input.CID, given)
			if err != nil {
				return err
			}
			input.CID, input.Size, input.Away = found.CID, found.Size, found.Away
		}
		for task, ref := range input.PerTask {
			found, err := resolve(ref, given)
			if err == nil && found.Away {
				err = refuse(http.StatusBadRequest, "the input %s of one task is not at this site; upload it first, or bring it with `forage data pin`", ref)
			}
			if err != nil {
				return err
			}
			input.PerTask[task], input.Size = found.CID, max(input.Size, found.Size)
		}
	}
	return nil
}

func (s *server) resolveInput(r *request, ref string) (job.Input, error) {
	ctx, input := r.Context(), job.Input{CID: ref}
	if files.CheckCID(ref) != nil {
		data, err := s.lookUpToRead(r, ref)
		if err != nil {
			return job.Input{}, err
		}
		input.CID = data.CID
	}
	readable, err := s.Keeper.MayRead(ctx, r.user, input.CID)
	if err != nil {
		return job.Input{}, err
	}
	here := s.Cache.Has(input.CID)
	if !readable || !here {
		// One that no site seems to have is waited for, and the right to it is checked when one has.
		found, err := s.Keeper.Survey(ctx, r.user, input.CID)
		switch {
		case err != nil && !readable && (here || errors.Is(err, files.ErrRefused)):
			return job.Input{}, s.unavailable(r.user, input.CID, err)
		case len(found) > 0:
			input.Size = found[0].Size
		case !here && s.Keeper.HasUploaded(r.user, input.CID):
			return job.Input{}, refuse(http.StatusConflict, "the upload %s has left the cache since it came; submit again, and store large inputs first with `forage data put`", input.CID)
		}
	}
	if input.Away = !here; here {
		input.Size = s.Cache.Size(input.CID)
	}
	return input, nil
}
