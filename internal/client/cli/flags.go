package cli

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"forage/job"
)

// parsed is a flag whose text is read, and checked, by a function.
type parsed[T any] struct {
	target *T
	parse  func(string) (T, error)
	kind   string
}

func (p parsed[T]) String() string { return "" }
func (p parsed[T]) Type() string   { return p.kind }

func (p parsed[T]) Set(text string) (err error) {
	*p.target, err = p.parse(text)
	return err
}

// positive refuses 0, which would silently stand for the default.
func positive[T ~int64](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		value, err := parse(text)
		if err == nil && value == 0 {
			err = errors.New("it must be above 0")
		}
		return value, err
	}
}

func sizeFlag(target *int64) parsed[int64] {
	return parsed[int64]{target, positive(job.ParseBytes), "size"}
}

func timeFlag(target *time.Duration) parsed[time.Duration] {
	return parsed[time.Duration]{target, positive(job.ParseDuration), "time"}
}

func countFlag(target *int, least int) parsed[int] {
	return parsed[int]{target, func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least {
			return 0, errors.New("it must be a whole number, " + strconv.Itoa(least) + " or more")
		}
		return n, nil
	}, "N"}
}

// checked is the parser of a text that only has to pass a check.
func checked(check func(string) error) func(string) (string, error) {
	return func(text string) (string, error) { return text, check(text) }
}

// listFlag takes values with commas between them, and may be repeated.
func listFlag[T comparable](target *[]T, parse func(string) (T, error), kind string) parsed[[]T] {
	return parsed[[]T]{target, func(text string) ([]T, error) {
		values := *target
		for part := range strings.SplitSeq(text, ",") {
			value, err := parse(strings.TrimSpace(part))
			if err != nil {
				return nil, err
			}
			if !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
		return values, nil
	}, kind}
}
