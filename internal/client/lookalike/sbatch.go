package lookalike

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"forage/api"
	"forage/internal/client/jobfile/draft"
	"forage/internal/clock"
	"forage/job"
)

func (s *Site) sbatch(ctx context.Context, o *options, args []string) error {
	r := &request{Site: s}
	wrapped := o.String("wrap", "", "")
	r.addOptions(o, "SBATCH_", "")
	operands, err := o.parse(args)
	if err != nil {
		return err
	}
	if r.script, err = s.readScript(operands, *wrapped, o.Changed("wrap")); err != nil {
		return err
	}
	r.args = operands[min(len(operands), 1):]
	ports, err := s.planPorts(r.script)
	if err != nil {
		return err
	}
	defer ports.release()
	if err := r.prepare(ctx, ports.apply); err != nil {
		return err
	} else if r.has("test-only") {
		return r.sayWhere(ctx)
	} else if r.has("wait") && r.awaitsParent {
		return errWouldDeadlock
	}
	receipt, err := r.submit(ctx)
	if err == nil && len(ports.own) > 0 {
		err = s.Relay(receipt.ID, ports.own)
	}
	switch {
	case err != nil:
		return err
	case r.has("parsable"):
		_, err = fmt.Fprintln(s.Stdout, receipt.Number)
	case !r.has("quiet"):
		_, err = fmt.Fprintln(s.Stdout, "Submitted batch job", receipt.Number)
	}
	if err != nil || !r.has("wait") {
		return err
	}
	return s.awaitEnd(ctx, receipt.ID)
}

// readScript reads the whole script, since the caller may remove its file as soon as sbatch has answered.
func (s *Site) readScript(operands []string, wrapped string, isWrapped bool) (*draft.File, error) {
	const mostBytes = 64 << 20
	switch {
	case isWrapped && (len(operands) > 0 || strings.TrimSpace(wrapped) == ""):
		return nil, errors.New("--wrap takes the place of a script; put the whole command after it, in quotes")
	case isWrapped:
		return madeUp("wrap", wrapped), nil
	case len(operands) > 0 && operands[0] != os.Stdin.Name():
		return draft.Open(operands[0])
	}
	text, err := io.ReadAll(io.LimitReader(s.Stdin, mostBytes+1))
	if err != nil {
		return nil, err
	} else if len(text) > mostBytes || len(text) == 0 {
		return nil, fmt.Errorf("the script on standard input is empty, or over %s; name a file, or use --wrap",
			job.FormatBytes(mostBytes))
	}
	file, err := draft.Decode("sbatch", text)
	if err == nil {
		file.IsMadeUp = true
	}
	return file, err
}

// madeUp returns a script of one shell command. The empty command before it keeps any #SBATCH line in it from counting.
func madeUp(name, command string) *draft.File {
	return &draft.File{Name: name, Text: "#!/bin/sh\ntrue\n" + command + "\n", IsMadeUp: true}
}

// sayWhere answers --test-only, on standard error as Slurm does.
func (r *request) sayWhere(ctx context.Context) error {
	preview, err := r.Client.Preview(ctx, r.submission)
	if err != nil {
		return r.withWarnings(err)
	}
	var sites []string
	for _, verdict := range preview.Sites {
		if !draft.OneOf(verdict.Status, "excluded unfit") {
			sites = append(sites, verdict.Site)
		}
	}
	r.Warn(append(r.plan.Warnings, preview.Warnings...))
	fmt.Fprintf(r.Stderr, "sbatch: Job could run using %d processors on nodes %s in partition %s\n",
		preview.Spec.TotalCores(), strings.Join(sites, ","), partition)
	return nil
}

// awaitEnd answers --wait with the job's exit status. That of an array is the highest of its tasks'.
func (s *Site) awaitEnd(ctx context.Context, id job.ID) error {
	ended, err := s.Client.Wait(ctx, id)
	s.SayWarnings(&ended)
	if s.InTask {
		clock.Sleep(ctx, time.Second) // a mount takes that long to show the job's new files
	}
	if err != nil || ended.State == job.Succeeded {
		return err
	}
	records, _, err := s.records(ctx, api.LedgerFilter{Jobs: []string{string(ended.ID)}, EndedSince: always})
	highest := 1
	for _, r := range records {
		var code int
		_, _ = fmt.Sscanf(r.exitCode(), "%d", &code) // exitCode begins with a number
		highest = max(highest, code)
	}
	return cmp.Or(err, error(Status(highest)))
}
