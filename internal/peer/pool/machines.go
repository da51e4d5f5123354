package pool

import (
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"forage/internal/clock"
	"forage/internal/task/workerwire"
	"forage/internal/wholefile"
	"forage/internal/wire"
	"forage/job"
)

const (
	// Each machine is a kind of node in the site's summary, whose size is bounded.
	maxMachines, maxMachineBytes, maxMachineCores = 32, 6 << 10, 1 << 16
	// idleMachinePatience is how long a silent machine that has no attempt stays in the site.
	idleMachinePatience = 15 * time.Second
)

var machineName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// MachinesDir holds the secrets of the machines that may join the pool in dir. The dot in its name keeps it apart from
// workers' folders.
func MachinesDir(dir string) string { return filepath.Join(dir, "machines.d") }

// CheckMachineName returns an error unless a text can name a machine or a fleet.
func CheckMachineName(name string) error {
	if len(name) > 63 || !machineName.MatchString(name) {
		return fmt.Errorf("%.100q cannot name a machine; use up to 63 letters, digits, dots, hyphens and underscores", name)
	}
	return nil
}

// secretPath returns the file of a machine's secret. The machine may be one of a fleet.
func secretPath(dir, machine string) (string, error) {
	fleet, host := workerwire.SplitMachine(machine)
	folder, err := MachinesDir(dir), CheckMachineName(host)
	if err == nil && host != machine {
		folder, err = fleetDir(dir, fleet)
	}
	if err != nil {
		return "", err
	}
	return filepath.Join(folder, host+secretSuffix), nil
}

// AdmitMachine returns the secret with which a machine may join the pool in dir, in place of any
// earlier one. The pool may be running or not.
func AdmitMachine(dir, machine string) ([]byte, error) {
	folder, err := fleetDir(dir, machine)
	if err != nil {
		return nil, err
	} else if exists(folder) {
		return nil, fmt.Errorf("%s is a fleet; add --uses N to get its token, or choose another name", machine)
	}
	path, _ := secretPath(dir, machine) // fleetDir has checked the name
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if others, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "*.secret")); len(others) >= maxMachines {
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("the site already has tokens for %d machines; "+
				"end one with `forage worker revoke NAME`, or enrol many machines with one token, by --uses", maxMachines)
		}
	}
	secret := []byte(rand.Text())
	return secret, os.WriteFile(path, secret, 0o600)
}

// RevokeMachine ends the token of a machine, or of a whole fleet and all its machines. A running pool soon drops their workers.
func RevokeMachine(dir, machine string) error {
	path, err := secretPath(dir, machine)
	if err != nil {
		return err
	}
	fleet, _ := workerwire.SplitMachine(machine)
	switch folder, _ := fleetDir(dir, machine); {
	case fleet == "" && exists(folder):
		return os.RemoveAll(folder)
	case !exists(path):
		return fmt.Errorf("no machine or fleet called %s has a token; `forage worker list` lists them", machine)
	case fleet != "":
		return wholefile.Write(path, nil, 0o600)
	}
	return os.Remove(path)
}

const revokedToken = "the token was revoked or replaced; ask the site's admin for `forage worker token NAME`"

// machineAdmitted reports whether a token is the machine's current one. It returns an error only if it cannot tell.
func (p *Pool) machineAdmitted(machine string, token []byte) (bool, error) {
	path, _ := secretPath(p.opts.Dir, machine)
	secret, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return len(secret) > 0 && hmac.Equal(secret, token), err
}

func checkMachine(m *workerwire.Machine) string {
	switch {
	case m == nil || !m.Size.Covers(job.Resources{Cores: 1}) || max(m.Size.Cores, m.Size.GPUs) > maxMachineCores:
		return fmt.Sprintf("a machine must lend between 1 and %d cores; change --cores or --gpus", maxMachineCores)
	case len(wire.Marshal(m)) > maxMachineBytes:
		return fmt.Sprintf("the machine's attributes take over %d bytes", maxMachineBytes)
	}
	return ""
}

// displace gives up the earlier worker of a machine, since one token stands for one worker.
func (p *Pool) displace(next *worker) {
	machine, _ := workerwire.MachineOf(next.id)
	for _, w := range p.all(joined) {
		if name, _ := workerwire.MachineOf(w.id); name == machine && w != next {
			p.giveUp(w, job.CauseSite, "another worker has connected with this machine's token")
		}
	}
}

// watchMachines gives up the machines that have long been silent, or whose tokens have ended.
func (p *Pool) watchMachines() {
	for clock.Sleep(p.ctx, time.Second) {
		for _, w := range p.all(joined) {
			p.mu.Lock()
			token, silent, patience := w.token, w.link == nil, idleMachinePatience
			if silent && p.hasAttempts(w) || !w.cameUp {
				patience = p.opts.LostAfter
			}
			silent = silent && time.Since(w.changed) > patience
			p.mu.Unlock()
			machine, _ := workerwire.MachineOf(w.id)
			if admitted, err := p.machineAdmitted(machine, token); token != nil && err == nil && !admitted {
				p.giveUp(w, job.CauseEvicted, "the machine's token was revoked")
			} else if silent {
				p.giveUp(w, job.CauseSite, silentMachine)
			}
		}
	}
}

const silentMachine = "the worker's machine has not been heard from"

// TellTerms tells the machines of the site's fleets when they are free, after that has changed.
func (p *Pool) TellTerms() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.workers {
		p.tellTerms(w)
	}
}

// tellTerms does nothing for a worker that is in no fleet. The caller must hold mu.
func (p *Pool) tellTerms(w *worker) {
	if fleet, _ := workerwire.SplitMachine(w.kind); fleet != "" {
		w.link.send(workerwire.Order{Terms: new(p.opts.FleetTerms())})
	}
}
