package store

import (
	"testing"

	"forage/job"
)

func TestFailuresDifferByTheirClassButNotByTheirFile(t *testing.T) {
	number := func(line string) int64 {
		return failureOf(&job.Outcome{Cause: job.CauseJob, ExitCode: 1, Reason: line})
	}
	if number("numpy.linalg.LinAlgError: bad") == number("urllib3.exceptions.TimeoutError: bad") {
		t.Error("two classes of exception count as one")
	}
	if number("cannot read north.FASTQ") != number("cannot read south.csv") {
		t.Error("two files count as two failures")
	}
}
