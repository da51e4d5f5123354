package worker

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"forage/internal/apiwire"
	"forage/internal/clock"
	"forage/internal/task/workerwire"
	"forage/job"
)

// fetchSecrets asks the task's home for the values of its secrets. They come in no order, since the lender stores those, and they
// stay in memory. It waits for as long as the home or the peer is away.
func (a *attempt) fetchSecrets() error {
	if len(a.Task.Secrets) == 0 {
		return nil
	}
	for backoff := (clock.Backoff{First: a.worker.redialPeriod(), Max: 5 * time.Second}); ; {
		given, err := a.askForSecrets()
		if _, isFinal := errors.AsType[*failure](err); isFinal {
			return err
		} else if err == nil {
			for _, name := range a.Task.Secrets {
				a.secrets = append(a.secrets, name+"="+given.Values[name])
			}
			a.stdout.mask, a.stderr.mask = newMask(given.Values), newMask(given.Values)
			return nil
		}
		if !backoff.Sleep(a.runCtx) {
			return context.Cause(a.runCtx)
		}
	}
}

func (a *attempt) askForSecrets() (given apiwire.Secrets, err error) {
	ctx, hangUp := context.WithCancel(a.runCtx)
	defer hangUp()
	home, err := a.worker.dial(ctx, workerwire.Hello{Call: &workerwire.Call{Attempt: a.Attempt, Home: a.Home}})
	if err != nil {
		return given, err
	}
	r := bufio.NewReader(io.LimitReader(home, 8*job.MaxSecretBytes)) // JSON may take six bytes for one
	if _, err := readReply(r); err != nil {
		return given, err
	}
	request, _ := http.NewRequest(http.MethodGet, "http://forage/v1/secrets", nil) // the address is valid
	if err := request.Write(home); err != nil {
		return given, err
	}
	response, err := http.ReadResponse(r, request)
	if err != nil {
		return given, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return given, json.NewDecoder(response.Body).Decode(&given)
	}
	var refusal struct{ Code, Error string }
	if json.NewDecoder(response.Body).Decode(&refusal) == nil && refusal.Code == "bad_job" {
		return given, &failure{code: exitCannotRun, reason: refusal.Error}
	}
	return given, fmt.Errorf("the home answered %s", response.Status)
}
