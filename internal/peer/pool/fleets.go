package pool

import (
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"forage/internal/task/workerwire"
	"forage/internal/wholefile"
	"forage/internal/wire"
)

// A fleet is a folder with one token, and a secret for each machine that the token has enrolled. A machine makes its own secret,
// and needs the token only once. So a token can expire or be withdrawn while its machines stay. An empty secret keeps a machine
// that was revoked from enrolling again.
const (
	// MaxFleetSize bounds the machines that one token enrols.
	MaxFleetSize = 5000
	maxFleets    = 16

	fleetSuffix, secretSuffix, fleetTokenFile = ".fleet", ".secret", "token"
	leastSecretBytes, mostSecretBytes         = 16, 64
)

// FleetToken is a site's record of a fleet's token.
type FleetToken struct {
	Secret []byte `cbor:"1,keyasint"`
	Uses   int    `cbor:"2,keyasint"`
	// Expires is in Unix seconds.
	Expires int64 `cbor:"3,keyasint"`
}

func (t *FleetToken) hasExpired() bool { return time.Now().Unix() > t.Expires }

func fleetDir(dir, fleet string) (string, error) {
	return filepath.Join(MachinesDir(dir), fleet+fleetSuffix), CheckMachineName(fleet)
}

// readFleetToken returns one that has expired if the fleet has none.
func readFleetToken(fleetDir string) (FleetToken, error) {
	stored, err := os.ReadFile(filepath.Join(fleetDir, fleetTokenFile))
	if errors.Is(err, fs.ErrNotExist) {
		return FleetToken{}, nil
	} else if err != nil {
		return FleetToken{}, err
	}
	return wire.Unmarshal[FleetToken](stored)
}

// AdmitFleet returns the token that enrols so many machines in the pool in dir. A token that is still valid keeps its secret,
// and keeps its expiry unless extend is set. So the same call changes nothing the second time.
func AdmitFleet(dir, fleet string, uses int, expires time.Time, extend bool) (FleetToken, error) {
	folder, err := fleetDir(dir, fleet)
	if err != nil {
		return FleetToken{}, err
	}
	if others, _ := filepath.Glob(filepath.Join(MachinesDir(dir), "*"+fleetSuffix)); len(others) >= maxFleets &&
		!slices.Contains(others, folder) {
		return FleetToken{}, fmt.Errorf("the site already has %d fleets; end one with `forage worker revoke NAME`", maxFleets)
	}
	if single, _ := secretPath(dir, fleet); exists(single) {
		return FleetToken{}, fmt.Errorf("one machine has a token under the name %s; revoke that, or choose another name", fleet)
	}
	token, err := readFleetToken(folder)
	if err != nil || token.hasExpired() { // a damaged one is replaced too
		if exists(folder) && !extend { // a script that runs every night must not open the fleet again
			return token, fmt.Errorf("the token of %s has expired or been revoked; to make a new one, add --expires 7d", fleet)
		}
		token, extend = FleetToken{Secret: []byte(rand.Text())}, true
	}
	token.Uses = uses
	if extend {
		token.Expires = expires.Unix()
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return token, err
	}
	return token, wholefile.Write(filepath.Join(folder, fleetTokenFile), wire.Marshal(token), 0o600)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// WithdrawFleetToken lets no further machine enrol. Those that have done so stay.
func WithdrawFleetToken(dir, fleet string) error {
	folder, err := fleetDir(dir, fleet)
	if err != nil || !exists(folder) {
		return fmt.Errorf("the site has no fleet called %.100q; --token-only is for a whole fleet, and `forage worker list` "+
			"lists machines as FLEET+NAME", fleet)
	}
	return os.RemoveAll(filepath.Join(folder, fleetTokenFile))
}

// enrolled lists a fleet's machines that have not been revoked.
func enrolled(fleetDir string) (hosts []string, err error) {
	entries, err := os.ReadDir(fleetDir)
	for _, entry := range entries {
		if host, isSecret := strings.CutSuffix(entry.Name(), secretSuffix); isSecret {
			if info, err := entry.Info(); err == nil && info.Size() > 0 {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts, err
}

// enrol stores the secret of a fleet's machine that shows the fleet's token. It returns a refusal, or an error if it cannot tell.
// A machine that has been installed afresh takes its old place, unless a worker of that name is connected.
func (p *Pool) enrol(machine string, hello *workerwire.Hello) (refusal string, err error) {
	p.enrolling.Lock()
	defer p.enrolling.Unlock()
	fleet, host := workerwire.SplitMachine(machine)
	path, err := secretPath(p.opts.Dir, machine)
	if err != nil {
		return err.Error(), nil
	}
	token, err := readFleetToken(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	hosts, _ := enrolled(filepath.Dir(path)) // a fleet that is gone has no token either
	switch isKnown := slices.Contains(hosts, host); {
	case len(token.Secret) == 0 || !hmac.Equal(token.Secret, hello.Enrol) ||
		len(hello.Token) < leastSecretBytes || len(hello.Token) > mostSecretBytes:
		return revokedToken, nil
	case !isKnown && exists(path):
		return fmt.Sprintf("the site's admin has revoked the machine %s; it can enrol only under another --name", host), nil
	case token.hasExpired():
		return fmt.Sprintf("the token has expired; ask the site's admin for `forage worker token %s --uses N --expires 7d`", fleet), nil
	case !isKnown && len(hosts) >= token.Uses:
		return fmt.Sprintf("the token has enrolled its %d machines; the site's admin can raise its --uses", token.Uses), nil
	case p.isConnected(machine):
		return fmt.Sprintf("another machine called %s is connected; give this one its own --name", host), nil
	}
	p.opts.Log.Info("a machine has enrolled", "fleet", fleet, "machine", host)
	return "", wholefile.Write(path, hello.Token, 0o600)
}

func (p *Pool) isConnected(machine string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, w := range p.workers {
		if name, _ := workerwire.MachineOf(id); w.origin == joined && name == machine && w.link != nil {
			return true
		}
	}
	return false
}

// AdmittedMachines lists the full names of all machines that may join the pool in dir.
func AdmittedMachines(dir string) (machines []string, err error) {
	machines, err = enrolled(MachinesDir(dir))
	fleets, _ := filepath.Glob(filepath.Join(MachinesDir(dir), "*"+fleetSuffix))
	for _, folder := range fleets {
		hosts, readErr := enrolled(folder)
		for _, host := range hosts {
			machines = append(machines, workerwire.InFleet(strings.TrimSuffix(filepath.Base(folder), fleetSuffix), host))
		}
		err = errors.Join(err, readErr)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return machines, err
}
