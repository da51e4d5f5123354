package delivery

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"forage/internal/client/remote"
	"forage/internal/client/userfiles"
	"forage/internal/task/sandbox"
	"forage/job"
)

// Command returns the command that runs `forage deliver` as a user: directly if the peer is root, and otherwise
// through sudo.
func (q *Queues) Command(ctx context.Context, user string) (*exec.Cmd, error) {
	command := exec.CommandContext(ctx, "sudo", "-n", "-u", user, "--", q.Program, "deliver")
	if os.Getuid() == 0 {
		account, err := sandbox.LookupAccount(user)
		if err != nil {
			return nil, err
		}
		// The user may have no access to the folder that holds the program, but can always run it by this path.
		command = exec.CommandContext(ctx, "/proc/self/exe", "deliver")
		command.Args[0], command.SysProcAttr = q.Program, &syscall.SysProcAttr{Credential: account.Credential()}
	} else if !q.Accounts.Shared {
		return nil, fmt.Errorf("this site's peer runs as %s and cannot act as %s", q.Accounts.Peer, user)
	}
	command.Dir, command.Env = "/", []string{}
	return command, nil
}

// ownersProcess is a `forage deliver` process of one owner. It starts with the first delivery, and serves all that
// follow until the queue is empty or one fails.
type ownersProcess struct {
	*Queues
	owner    string
	process  *exec.Cmd
	in       io.WriteCloser
	receipts *json.Decoder
	stderr   bytes.Buffer
	// servers makes the requests of the peer's own account, which needs no process.
	servers remote.Client
	// lastFailed is the last job whose upload has failed, until one of its uploads succeeds.
	lastFailed job.ID
}

func (p *ownersProcess) write(send func(io.Writer) error) (receipt userfiles.Receipt, err error) {
	if p.process == nil {
		if err := p.start(); err != nil {
			return receipt, err
		}
	}
	if err = send(p.in); err == nil {
		err = p.receipts.Decode(&receipt)
	}
	if err != nil {
		p.end()
		err = errors.New(cmp.Or(strings.TrimSpace(p.stderr.String()), err.Error()))
	}
	return receipt, err
}

func (p *ownersProcess) start() error {
	command, err := p.Command(p.ctx, p.owner)
	if err != nil {
		return err
	}
	p.stderr.Reset()
	command.Stderr = &p.stderr
	in, inErr := command.StdinPipe()
	out, outErr := command.StdoutPipe()
	if err = cmp.Or(inErr, outErr); err == nil {
		err = command.Start()
	}
	if err == nil {
		p.process, p.in, p.receipts = command, in, json.NewDecoder(out)
	}
	return err
}

func (p *ownersProcess) end() {
	if p.process != nil {
		_ = p.in.Close()
		_ = p.process.Wait()
		p.process = nil
	}
}
