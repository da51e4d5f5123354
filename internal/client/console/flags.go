package console

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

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

// positive makes a parser refuse 0, because a flag with that value would silently get its default.
func positive[T ~int64](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		value, err := parse(text)
		if err == nil && value == 0 {
			err = errors.New("it must be above 0")
		}
		return value, err
	}
}

// ParsedFlag is a flag whose text a function turns into a value. The kind names that value in the help.
func ParsedFlag[T any](target *T, parse func(string) (T, error), kind string) pflag.Value {
	return parsed[T]{target, parse, kind}
}

// CheckedFlag is a flag whose text is kept as it is, if a check accepts it.
func CheckedFlag(target *string, check func(string) error, kind string) pflag.Value {
	return ParsedFlag(target, func(text string) (string, error) { return text, check(text) }, kind)
}

// SizeFlag is a flag for a number of bytes above 0, like 2G.
func SizeFlag(target *int64) pflag.Value { return ParsedFlag(target, positive(job.ParseBytes), "size") }

// TimeFlag is a flag for a length of time above 0, like 90m.
func TimeFlag(target *time.Duration) pflag.Value { return ParsedFlag(target, ParseTime, "time") }

// ParseTime reads the text of a TimeFlag.
func ParseTime(text string) (time.Duration, error) { return positive(job.ParseDuration)(text) }

// CountFlag is a flag for a whole number that is least or more.
func CountFlag(target *int, least int) pflag.Value {
	return ParsedFlag(target, CountParser(least), "N")
}

// CountParser returns the function that reads the text of a CountFlag.
func CountParser(least int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least {
			return 0, errors.New("it must be a whole number, " + strconv.Itoa(least) + " or more")
		}
		return n, nil
	}
}

// ListFlag is a flag that takes values with commas between them, and may be repeated. It keeps each value once.
func ListFlag[T comparable](target *[]T, parse func(string) (T, error), kind string) pflag.Value {
	return ParsedFlag(target, func(text string) ([]T, error) {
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
	}, kind)
}
