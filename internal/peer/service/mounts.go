package service

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"forage/api"
	"forage/identity"
	"forage/internal/mount"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

const maxStandingMounts = 100

// System is what the site offers of its own system. Both methods return nil if that is nothing.
type System interface {
	Offer() *job.SystemOffer
	Describe() *api.System
}

// Mounts keeps users' standing mounts, and completes what a job takes along.
type Mounts struct {
	*thisSite
	store      *store.Store
	deliveries Deliveries
	system     System
}

// List says what the caller's jobs can take along.
func (ms *Mounts) List(ctx context.Context, c Caller) (listed api.Mounts, err error) {
	if c.task == nil {
		listed.Standing, err = ms.store.StandingMounts(ctx, c.user)
	} else {
		listed.Standing = slices.DeleteFunc(slices.Clone(c.task.spec.Mounts), func(m job.Mount) bool {
			return m.Kind != job.DataMount || m.Copy != "" || c.foreign() && c.task.holdsLimited(m.Path)
		})
	}
	listed.Standing, listed.System = append([]job.Mount{}, listed.Standing...), ms.system.Describe()
	if err := ms.deliveries.ActsAs(ctx, c.user); err != nil {
		listed.NotServed = err.Error()
	}
	return listed, err
}

// Add adds a standing mount, or replaces the one with its path.
func (ms *Mounts) Add(ctx context.Context, c Caller, m *job.Mount) (api.Mounts, error) {
	if err := c.Require(User); err != nil {
		return api.Mounts{}, err
	}
	standing, err := ms.store.StandingMounts(ctx, c.user)
	if err == nil {
		err = ms.checkStanding(m, standing)
	}
	if err == nil {
		err = ms.store.AddStandingMount(c.user, m)
	}
	if err != nil {
		return api.Mounts{}, err
	}
	return ms.List(ctx, c)
}

func (ms *Mounts) checkStanding(m *job.Mount, standing []job.Mount) error {
	if err := checkMount(m); err != nil {
		return Refuse(api.CodeBadRequest, "%v", err)
	}
	if len(standing) >= maxStandingMounts &&
		!slices.ContainsFunc(standing, func(other job.Mount) bool { return other.Path == m.Path }) {
		return Refuse(api.CodeBadRequest, "you have %d standing mounts, which is the limit; allow a folder above some of them",
			len(standing))
	}
	m.Sites = slices.Compact(slices.Sorted(slices.Values(m.Sites)))
	members := ms.federation.Members()
	for _, name := range m.Sites {
		if name != ms.name && !slices.ContainsFunc(members, func(member identity.Member) bool { return member.Name == name }) {
			return Refuse(api.CodeBadRequest, "no site is called %.80q; `forage sites` lists them", name)
		}
	}
	return nil
}

func checkMount(m *job.Mount) error {
	if credential := mount.CredentialIn(m.Path, true); credential != "" {
		return fmt.Errorf("%.200s holds credentials, which never leave their site; add --in-place to run the job at home", credential)
	}
	return job.CheckMountPath(m.Path)
}

// Remove removes a standing mount.
func (ms *Mounts) Remove(ctx context.Context, c Caller, path string) (api.Mounts, error) {
	if err := c.Require(User); err != nil {
		return api.Mounts{}, err
	}
	standing, err := ms.store.StandingMounts(ctx, c.user)
	if err == nil && !slices.ContainsFunc(standing, func(m job.Mount) bool { return m.Path == path }) {
		err = Refuse(api.CodeBadRequest, "%.200s is none of your standing mounts; `forage mounts` lists them", path)
	}
	if err == nil {
		err = ms.store.RemoveStandingMount(c.user, path)
	}
	if err != nil {
		return api.Mounts{}, err
	}
	return ms.List(ctx, c)
}

// complete gives a spec the site's system if it may use that, and refuses mounts that the site could not serve.
func (ms *Mounts) complete(spec *job.Spec, actsAsOwner func() error) error {
	spec.Offer = nil
	for i := range spec.Mounts {
		if sites := spec.Mounts[i].Sites; len(sites) > 0 && !slices.Contains(sites, ms.name) {
			spec.Mounts[i].Sites = append(spec.Mounts[i].Sites, ms.name)
		}
		if err := checkMount(&spec.Mounts[i]); err != nil {
			return err
		} else if spec.Mounts[i].Copy == "" && !spec.InPlace && actsAsOwner() != nil {
			return fmt.Errorf("%w, so it cannot serve %.200s; submit with `forage submit`, which copies it",
				actsAsOwner(), spec.Mounts[i].Path)
		}
	}
	if !scheduling.MayUseHomeSystem(spec) {
		return nil
	}
	spec.Offer = ms.system.Offer()
	if spec.System != job.HomeSystem {
		return nil
	} else if spec.Offer == nil {
		return fmt.Errorf("the site %s does not offer its system; drop --system home, or ask its admin to set software.offer_system",
			ms.name)
	}
	scheduling.RequireHomeSystem(spec, ms.name, ms.system.Describe().Condition)
	return nil
}

// holdsLimited reports whether a path holds a mount of the task's job that is only for some sites.
func (t *taskCaller) holdsLimited(path string) bool {
	return slices.ContainsFunc(t.spec.Mounts, func(m job.Mount) bool { return len(m.Sites) > 0 && job.Within(m.Path, path) })
}

// restrictMounts lets the job of a foreign task take along only what that task can read itself.
func (t *taskCaller) restrictMounts(spec *job.Spec) error {
	for i := range spec.Mounts {
		m := &spec.Mounts[i]
		if m.Copy != "" && !m.Writable {
			continue // the task has uploaded it
		}
		own := t.spec.MountOf(m.Path)
		// A mount that may only be read can lie inside one that may be written.
		writesTooMuch := slices.ContainsFunc(t.spec.Mounts, func(other job.Mount) bool {
			return !other.Writable && spec.WritesTo(other.Path)
		})
		if own == nil || own.Copy != "" || len(own.Sites) > 0 || t.holdsLimited(m.Path) ||
			own.Path != m.Path && len(own.Omit) > 0 || m.Writable && strings.Contains(m.Path[len(own.Path):], "/.") ||
			m.Writable && !own.Writable || writesTooMuch {
			return Refuse(api.CodeNotForTasks, "this task's job was not given the mount %.200s for every site, and so cannot pass it on",
				m.Path)
		}
		m.Omit = own.Omit
	}
	return nil
}
