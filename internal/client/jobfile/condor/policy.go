package condor

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"forage/internal/client/jobfile/classad"
	"forage/internal/client/jobfile/draft"
)

// This file reads the commands that say whether a job runs, and whether it runs again. Their expressions are tried with every
// exit code, and what they would do is then said with a job's retries and its final exit code.

// exitPolicy is an expression about a job that has just exited.
type exitPolicy struct{ *classad.Expr }

// holds evaluates the policy for the exit code of a run, counted from 1.
func (p exitPolicy) holds(code, run int) (holds, defined bool) {
	value, defined := p.Value(func(name string) (float64, bool) {
		n, known := map[string]int{
			"exitcode": code, "exitstatus": code, "exitbysignal": 0, "exitsignal": 0,
			"numjobstarts": run, "numjobcompletions": run, "jobruncount": run, "numshadowstarts": run,
		}[name]
		return float64(n), known
	})
	return value != 0, defined
}

// finalCodes lists the exit codes of failures for which the policy holds after the first run.
func (p exitPolicy) finalCodes() (codes []int, err error) {
	for code := 1; code <= lastExitCode; code++ {
		holds, defined := p.holds(code, 1)
		if !defined {
			return nil, errors.New("it depends on more than the exit code and the number of runs")
		} else if holds {
			codes = append(codes, code)
		}
	}
	return codes, nil
}

const lastExitCode = 255

// reruns is what a job does after a failure.
type reruns struct{ retries, finalCode int }

// ifPolicy applies the policy of a command, if it is set. Many jobs share one, so each is worked out only once.
func (d *description) ifPolicy(key string, workOut func(exitPolicy) (reruns, error)) {
	d.ifSet(func(value draft.Mention) error {
		found, known := d.policies[key+value.Text]
		if !known {
			e, err := classad.Parse(draft.Place{}, value.Text)
			if err == nil {
				found, err = workOut(exitPolicy{e})
			}
			if err != nil {
				return fmt.Errorf("%s cannot be honoured: %w; use max_retries, and retry_until with one exit code", d.commands[key], err)
			}
			d.policies[key+value.Text] = found
		}
		d.job.Retries, d.job.FinalExitCode = max(d.job.Retries, found.retries), cmp.Or(found.finalCode, d.job.FinalExitCode)
		return nil
	}, key)
}

func (d *description) retryPolicy() {
	d.count(&d.job.Retries, 0, "maxretries")
	if d.get("retryuntil").Text != "" && d.get("maxretries").Text == "" {
		d.job.Retries = usualRetries
	}
	d.ifPolicy("retryuntil", retryUntil)
	d.ifPolicy("onexitremove", removeOnExit)
	d.job.Retries = min(d.job.Retries, maxRetries)
}

// usualRetries is HTCondor's DEFAULT_JOB_MAX_RETRIES.
const usualRetries = 2

func retryUntil(p exitPolicy) (reruns, error) {
	if p.Kind == classad.Number {
		code, err := exitCode(p.Source)
		return reruns{finalCode: code}, err
	}
	codes, err := p.finalCodes()
	if len(codes) > 1 {
		err = errors.New("several exit codes end the retries")
	}
	return reruns{finalCode: append(codes, 0)[0]}, err
}

func removeOnExit(p exitPolicy) (found reruns, err error) {
	codes, err := p.finalCodes()
	switch leaves, _ := p.holds(0, 1); {
	case err != nil:
		return found, err
	case !leaves:
		return found, errors.New("it runs a job again that has succeeded")
	case len(codes) == lastExitCode:
		return found, nil
	case len(codes) > 1:
		return found, errors.New("it runs the job again only after some exit codes")
	}
	found.finalCode = append(codes, 0)[0]
	retried := found.finalCode%lastExitCode + 1 // any other code
	for ; found.retries < maxRetries; found.retries++ {
		if leaves, _ := p.holds(retried, found.retries+1); leaves {
			break
		}
	}
	return found, nil
}

// skipIfNoop replaces the command of a job that noop_job says not to run.
func (d *description) skipIfNoop() {
	d.ifSet(func(value draft.Mention) error {
		isNoop, err := constant(value.Text)
		if err == nil && isNoop != 0 {
			code := cmp.Or(d.get("noopjobexitcode").Text, "0")
			if strings.Trim(code, "0123456789") != "" {
				return fmt.Errorf("%q is not an exit code", code)
			}
			skipped := draft.NewJob(d.job.At)
			skipped.Name, skipped.Command = d.job.Name, []string{"sh", "-c", "exit " + code}
			*d.job = *skipped
		}
		return err
	}, "noopjob")
}
