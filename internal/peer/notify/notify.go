// Package notify tells a job's owner that it has ended, by mail or through the admin's hook.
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

// patience bounds one mail or one run of the hook.
const patience = 30 * time.Second

// Notice is what a hook reads.
type Notice struct {
	api.Job
	// Home is the site that sends it, and Email the address that the job gave, if any.
	Home  string `json:"home"`
	Email string `json:"email,omitempty"`
}

// Hook runs the admin's command. Users' text reaches it only as JSON.
func Hook(ctx context.Context, command []string, notice *Notice) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	input, err := json.Marshal(notice)
	if err != nil {
		return err
	}
	hook := exec.CommandContext(ctx, command[0], command[1:]...)
	hook.Stdin, hook.WaitDelay = bytes.NewReader(append(input, '\n')), time.Second
	hook.Env = append(os.Environ(), "FORAGE_JOB="+string(notice.ID), "FORAGE_STATE="+string(notice.State), "FORAGE_OWNER="+notice.Owner)
	// A hook that has succeeded may leave a process behind that holds its output.
	if said, err := hook.CombinedOutput(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("the hook %s failed: %w: %.500s", command[0], err, strings.TrimSpace(string(said)))
	}
	return nil
}
