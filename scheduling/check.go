package scheduling

import (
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

// anyMember visits this site and every other that it knows, online or not, until visit returns true.
func (h *home) anyMember(visit func(*Summary) bool) bool {
	return visit(h.self) || slices.ContainsFunc(h.view.entries, func(e Entry) bool { return visit(e.Summary) })
}

// ShapeOf returns the shape under which a job waits. It is rounded unless that would cost the job
// a site, as it would for one that asks for all the memory or time that a site has.
func (s *Site) ShapeOf(owner string, spec *job.Spec) job.Shape {
	return s.home.round(spec.Shape(owner))
}

func (h *home) round(exact job.Shape) job.Shape {
	rounded := exact.Rounded()
	if rounded == exact {
		return exact
	}
	key := roundingKey{exact.Needs, exact.Require, exact.Divisible, exact.Capabilities, h.self, h.view.version}
	if cached(&h.mayRound, key, func() bool { return h.roundingIsFree(&exact, &rounded) }) {
		return rounded
	}
	return exact
}

// roundingKey is all that roundingIsFree depends on.
type roundingKey struct {
	needs        job.Needs
	require      string
	divisible    bool
	capabilities job.Capabilities
	self         *Summary
	view         int
}

func (h *home) roundingIsFree(exact, rounded *job.Shape) bool {
	fitsSome := false
	costsSite := h.anyMember(func(summary *Summary) bool {
		if h.matcher.fitsSite(rounded, summary) {
			fitsSome = true
			return false
		}
		return h.matcher.fitsSite(exact, summary)
	})
	return fitsSome && !costsSite
}

// Check says why a valid spec should be refused: a bad expression, or an error that wraps ErrNoSite.
func (s *Site) Check(spec *job.Spec) error {
	h := s.home
	if spec.Require != "" {
		if _, err := h.matcher.condition(spec.Require); err != nil {
			return fmt.Errorf("bad requirement: %w", err)
		}
	}
	if spec.Rank != "" {
		if err := h.checkRank(spec.Rank); err != nil {
			return fmt.Errorf("bad rank: %w", err)
		}
	}
	for _, name := range spec.Sites {
		if !h.anyMember(func(summary *Summary) bool { return allowed([]string{name}, summary) }) {
			return fmt.Errorf("%w as asked: no member is called %q, and `forage sites` lists those there are", ErrNoSite, name)
		}
	}
	if !h.anyMember(func(summary *Summary) bool { return h.permits(spec.Sites, summary) }) {
		return fmt.Errorf("%w as asked: this site's admin sends jobs only to %s", ErrNoSite, strings.Join(h.Policy.Destinations, ", "))
	}
	return h.checkShape(spec.Shape(""), spec.Sites)
}

func (h *home) checkShape(shape job.Shape, sites []string) error {
	if h.anyMember(func(summary *Summary) bool {
		return h.permits(sites, summary) && h.matcher.fitsSite(&shape, summary)
	}) {
		return nil
	}
	return h.describeMiss(&shape, sites)
}

// Caution warns of a job that asks for all the time that a batch system allows, or returns "".
func (s *Site) Caution(spec *job.Spec) (warning string) {
	s.home.anyMember(func(summary *Summary) bool {
		for i := range summary.Kinds {
			if kind := &summary.Kinds[i]; kind.MaxTime < spec.Time && spec.Time <= kind.TimeLimit() && s.home.permits(spec.Sites, summary) {
				warning = fmt.Sprintf("at %s the limit of %s includes starting a worker and returning the result, so only %s is certain there",
					summary.Name, job.FormatDuration(kind.TimeLimit()), job.FormatDuration(kind.MaxTime))
				return true
			}
		}
		return false
	})
	return warning
}

func (h *home) describeMiss(shape *job.Shape, sites []string) error {
	if shape.Require != "" {
		program, _ := h.matcher.condition(shape.Require)
		if err := h.checkNames(program, nil); err != nil {
			return fmt.Errorf("%w: %w", ErrNoSite, err)
		}
	}
	var nearest miss
	var name string
	h.anyMember(func(summary *Summary) bool {
		if m, _ := h.matcher.nearestMiss(shape, summary); h.permits(sites, summary) && (name == "" || m.gap < nearest.gap) {
			nearest, name = m, summary.Name
		}
		return false
	})
	return fmt.Errorf("%w: the nearest is %s, but %s", ErrNoSite, name, nearest.reason)
}

// checkRank refuses a rank that gives a number at no site, since it would be ignored in silence.
func (h *home) checkRank(rank string) error {
	program, err := h.matcher.score(rank)
	if err != nil {
		return err
	}
	load := new(Load).variables()
	load["free_cores"], load["backlog"] = expr.Number(1), expr.Number(1)
	if h.anyMember(func(summary *Summary) bool {
		return slices.ContainsFunc(summary.Kinds, func(kind Kind) bool {
			_, err = program.Score(kind.variables(summary.Name), load, kind.Attributes)
			return err == nil
		})
	}) || err == nil {
		return nil
	}
	if unknown := h.checkNames(program, load); unknown != nil {
		return unknown
	}
	return fmt.Errorf("%q: %w", rank, err)
}

// checkNames finds a name in an expression that no member's attributes explain.
func (h *home) checkNames(program *expr.Program, extra expr.Attributes) error {
	known := new(Kind).variables("")
	maps.Copy(known, extra)
	h.anyMember(func(summary *Summary) bool {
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

// Where keeps the sites that have a kind of node for which a condition holds.
func (s *Site) Where(entries []Entry, condition string) ([]Entry, error) {
	program, err := s.core.matcher.condition(condition)
	if err == nil {
		err = s.home.checkNames(program, new(Load).variables())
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
			holds, _ := program.Holds(kind.variables(e.Name), e.variables(), kind.Attributes)
			return holds
		})
	}), nil
}
