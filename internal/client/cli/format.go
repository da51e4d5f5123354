package cli

import (
	"time"

	"forage/job"
)

// roughly writes a length of time with only its two largest units, like 3h20m.
func roughly(d time.Duration) string {
	for _, step := range [...][2]time.Duration{{24 * time.Hour, time.Hour}, {time.Hour, time.Minute}, {0, time.Second}} {
		if d >= step[0] {
			return job.FormatDuration(d.Round(step[1]))
		}
	}
	return "0s"
}

// orEmpty returns a list that is never nil, so that JSON shows [] and not null.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

// seconds turns a length of time from the API into a Duration.
func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
