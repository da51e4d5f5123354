// Package notify tells a job's owner that the job has ended, by mail or through the admin's hook.
//
// Mail and Hook each make one try, which may take up to half a minute. The caller decides which notices are due,
// and tries again after a failure unless Refused says that it is final.
package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"forage/api"
)

// timeout bounds one mail or one run of the hook.
const timeout = 30 * time.Second

// Notice describes a job that has ended. A hook reads it as JSON.
type Notice struct {
	api.Job
	// Home is the site that sends the notice. Email is the address that the job gave, if any.
	Home  string `json:"home"`
	Email string `json:"email,omitempty"`
}

// Hook runs the admin's command. Text that users choose, such as a job's name, reaches it only inside the JSON.
func Hook(ctx context.Context, command []string, notice *Notice) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	input, err := json.Marshal(notice)
	if err != nil {
		return err
	}
	hook := exec.CommandContext(ctx, command[0], command[1:]...)
	hook.Stdin, hook.WaitDelay = bytes.NewReader(append(input, '\n')), time.Second
	hook.Env = append(os.Environ(),
		"FORAGE_JOB="+string(notice.ID), "FORAGE_STATE="+string(notice.State), "FORAGE_OWNER="+notice.Owner)
	// A hook may start a process that outlives it and keeps its output open. That is no failure.
	if output, err := hook.CombinedOutput(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("the hook %s failed: %w: %.500s", command[0], err, strings.TrimSpace(string(output)))
	}
	return nil
}
