package job

import (
	"fmt"
	"slices"
	"sort"
)

// MaxSpans bounds the separate runs of tasks in one choice, since a job's record keeps them.
const MaxSpans = 5000

// Span is the positions from From up to, and not including, To.
type Span struct {
	_        struct{} `cbor:",toarray"`
	From, To int
}

// Positions is a set of an array's tasks, as rising spans that do not touch. It counts by position and not by index, so
// that an array with steps or gaps is still one span. Its methods never change it.
type Positions []Span

// Between returns the positions from one up to, and not including, another.
func Between(from, to int) Positions {
	if from >= to {
		return nil
	}
	return Positions{{From: from, To: to}}
}

// Count returns the number of positions.
func (p Positions) Count() (n int) {
	for _, span := range p {
		n += span.To - span.From
	}
	return n
}

// Has reports whether a position is in the set.
func (p Positions) Has(position int) bool {
	i := sort.Search(len(p), func(i int) bool { return p[i].To > position })
	return i < len(p) && p[i].From <= position
}

// Plus returns the positions that are in either set.
func (p Positions) Plus(other Positions) (sum Positions) {
	spans := slices.Concat(p, other)
	slices.SortFunc(spans, func(a, b Span) int { return a.From - b.From })
	for _, span := range spans {
		sum = sum.extended(span.From, span.To)
	}
	return sum
}

// Minus returns the positions that are not in the other set.
func (p Positions) Minus(other Positions) (rest Positions) {
	for _, span := range p {
		for ; len(other) > 0 && other[0].From < span.To; other = other[1:] {
			rest = rest.extended(span.From, other[0].From)
			span.From = max(span.From, other[0].To)
			if other[0].To > span.To { // it may cut the next span too
				break
			}
		}
		rest = rest.extended(span.From, span.To)
	}
	return rest
}

// Among returns the positions that are in both sets.
func (p Positions) Among(other Positions) Positions { return p.Minus(p.Minus(other)) }

// extended appends a span that begins no earlier than the last one.
func (p Positions) extended(from, to int) Positions {
	switch last := len(p) - 1; {
	case from >= to:
	case last >= 0 && from <= p[last].To:
		p[last].To = max(p[last].To, to)
	default:
		p = append(p, Span{From: from, To: to})
	}
	return p
}

// Choose returns the positions of those of some indexes that the array has.
func (a Array) Choose(indexes Array) (chosen Positions, err error) {
	if len(a) == 0 {
		a = Array{{Step: 1}}
	}
	before := 0
	for _, own := range a {
		for _, wanted := range indexes {
			// These count the steps into the array's own range.
			from := (max(wanted.First-own.First, 0) + own.Step - 1) / own.Step
			to := min((wanted.Last-own.First+own.Step)/own.Step, own.count())
			if wanted.Step == 1 {
				chosen = chosen.extended(before+from, before+to)
				continue
			}
			for n := from; n < to && len(chosen) <= MaxSpans; n++ {
				if (own.First+n*own.Step-wanted.First)%wanted.Step == 0 {
					chosen = chosen.extended(before+n, before+n+1)
				}
			}
		}
		before += own.count()
	}
	if len(chosen) > MaxSpans {
		return nil, fmt.Errorf("the tasks %.100s are more than %d separate runs; choose fewer at a time", indexes, MaxSpans)
	}
	return chosen, nil
}

// Part returns the array's indexes from first to last, both of which it must have.
func (a Array) Part(first, last int) (part Array) {
	for _, r := range a {
		if r.Last >= first && r.First <= last {
			part = append(part, Range{max(r.First, first), min(r.Last, last), r.Step})
		}
	}
	return part
}

// ArrayOf writes rising indexes as few ranges.
func ArrayOf(indexes []int) (array Array) {
	for len(indexes) > 0 {
		r, taken := Range{indexes[0], indexes[0], 1}, 1
		for taken < len(indexes) && indexes[taken]-indexes[taken-1] == indexes[1]-indexes[0] {
			taken++
		}
		if taken > 3 || taken > 1 && indexes[1] == indexes[0]+1 { // a short run with a step is clearer as single indexes
			r.Last, r.Step = indexes[taken-1], indexes[1]-indexes[0]
		} else {
			taken = 1
		}
		array, indexes = append(array, r), indexes[taken:]
	}
	return array
}
