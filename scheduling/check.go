package scheduling

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"forage/internal/expr"
	"forage/job"
)

// ErrNoSite is wrapped by the error for a job that no known member could ever run.
var ErrNoSite = errors.New("no site could ever run this job")

// Check says why a valid spec should be refused: a bad expression, or an error that wraps ErrNoSite.
func (s *Site) Check(spec *job.Spec) error {
	m := s.home.members
	if spec.Require != "" {
		if _, err := m.matcher.condition(spec.Require); err != nil {
			return fmt.Errorf("bad requirement: %w", err)
		}
	}
	if spec.Rank != "" {
		if err := m.checkRank(spec.Rank); err != nil {
			return fmt.Errorf("bad rank: %w", err)
		}
	}
	if err := m.checkSites(spec.Sites); err != nil {
		return err
	}
	if spec.Reservation != "" {
		return m.checkReserved(spec, s.home.reservations.findMade(spec.Reservation))
	}
	return cmp.Or(m.checkShape(spec.Shape(""), spec.Sites), m.checkGang(spec))
}

// checkGang refuses a gang that the permitted sites could not hold even all together.
func (m *members) checkGang(spec *job.Spec) error {
	if !spec.Together {
		return nil
	}
	shape, slots := spec.Shape(""), 0
	if m.find(func(summary *Summary) bool {
		if m.permits(spec.Sites, summary) && !isOriginOf(&shape, spec.Sites, summary) {
			slots += m.matcher.slotsOf(&shape, summary)
		}
		return slots >= spec.Array.Count()
	}) {
		return nil
	}
	return fmt.Errorf("%w: %d tasks are to start together, and all sites that fit have room for %d",
		ErrNoSite, spec.Array.Count(), slots)
}

// checkSites refuses a job's list of sites if it has an unknown name, or no site that the admin allows.
func (m *members) checkSites(sites []string) error {
	for _, name := range sites {
		if !m.find(func(summary *Summary) bool { return allowed([]string{name}, summary) }) {
			return fmt.Errorf("%w as asked: no member is called %q, and `forage sites` lists those there are", ErrNoSite, name)
		}
	}
	if !m.find(func(summary *Summary) bool { return m.permits(sites, summary) }) {
		return fmt.Errorf("%w as asked: this site's admin sends jobs only to %s", ErrNoSite, strings.Join(m.Policy.Destinations, ", "))
	}
	return nil
}

// checkShape refuses a shape that fits none of the permitted sites, and names the one that comes nearest.
func (m *members) checkShape(shape job.Shape, sites []string) error {
	if m.fitsAny(&shape, sites) {
		return nil
	}
	if shape.Require != "" {
		program, _ := m.matcher.condition(shape.Require) // Check has compiled it
		if err := m.checkNames(program, nil); err != nil {
			return fmt.Errorf("%w: %w", ErrNoSite, err)
		}
	}
	var nearest miss
	var name string
	m.find(func(summary *Summary) bool {
		missed, _ := m.matcher.nearestMiss(&shape, summary)
		if m.permits(sites, summary) && !isOriginOf(&shape, sites, summary) && (name == "" || missed.gap < nearest.gap) {
			nearest, name = missed, summary.Name
		}
		return false
	})
	if name == "" {
		return fmt.Errorf("%w but the one that it is kept for", ErrNoSite)
	}
	err := fmt.Errorf("%w: the nearest is %s, but %s", ErrNoSite, name, nearest.reason)
	if nearest.code == CodeTimeLimit {
		return tooLongError{err}
	}
	return err
}

// ErrTooLong is wrapped beside ErrNoSite if the nearest site would take the job, but for its time limit.
var ErrTooLong = errors.New("the job's time limit is too long")

// tooLongError has the words of the error that it holds, and matches ErrTooLong too.
type tooLongError struct{ error }

func (e tooLongError) Unwrap() []error { return []error{e.error, ErrTooLong} }

// checkRank refuses a rank that gives a number at no site, since it would be ignored in silence.
func (m *members) checkRank(rank string) error {
	program, err := m.matcher.score(rank)
	if err != nil {
		return err
	}
	// The made-up load has no zeros, so that a rank may divide by it.
	load := new(Load).variables()
	load["free_cores"], load["backlog"] = expr.Number(1), expr.Number(1)
	m.find(func(summary *Summary) bool {
		return slices.ContainsFunc(summary.Kinds, func(kind Kind) bool {
			_, err = program.Score(kind.variables(summary.Name), load, kind.Attributes)
			return err == nil
		})
	})
	if err == nil { // some kind gave a number, or no site has any nodes yet
		return nil
	}
	if unknown := m.checkNames(program, load); unknown != nil {
		return unknown
	}
	return fmt.Errorf("%q: %w", rank, err)
}

// checkNames refuses an expression that uses a name which is neither any member's attribute nor in extra.
func (m *members) checkNames(program *expr.Program, extra expr.Attributes) error {
	known := new(Kind).variables("")
	maps.Copy(known, extra)
	m.find(func(summary *Summary) bool {
		for _, kind := range summary.Kinds {
			maps.Copy(known, kind.Attributes)
		}
		return false
	})
	for _, name := range program.Names() {
		if _, ok := known[name]; !ok {
			return fmt.Errorf("no site has an attribute %s (put text in double quotes); the attributes are %s",
				name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
	return nil
}

// Caution warns of a job that asks for all the time that a batch system allows, or returns "".
func (s *Site) Caution(spec *job.Spec) (warning string) {
	m := s.home.members
	m.find(func(summary *Summary) bool {
		for i := range summary.Kinds {
			kind := &summary.Kinds[i]
			if kind.MaxTime < spec.Time && spec.Time <= kind.TimeLimit() && m.permits(spec.Sites, summary) {
				const format = "at %s the limit of %s includes starting a worker and returning the result, so only %s is certain there"
				warning = fmt.Sprintf(format, summary.Name, job.FormatDuration(kind.TimeLimit()), job.FormatDuration(kind.MaxTime))
				return true
			}
		}
		return false
	})
	return warning
}

// Where keeps the sites that have a kind of node for which a condition holds.
func (s *Site) Where(entries []Entry, condition string) ([]Entry, error) {
	program, err := s.core.matcher.condition(condition)
	if err == nil {
		err = s.home.members.checkNames(program, new(Load).variables())
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(entries, func(e Entry) bool {
		kinds := e.Kinds
		if len(kinds) == 0 {
			kinds = []Kind{{}} // a site that only submits still has a name
		}
		return !slices.ContainsFunc(kinds, func(kind Kind) bool {
			met, _ := program.Holds(kind.variables(e.Name), e.variables(), kind.Attributes)
			return met
		})
	}), nil
}
