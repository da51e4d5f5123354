package setup

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"forage/identity"
	"forage/internal/net/mesh"
	"forage/internal/peer/pool"
	"forage/internal/peer/store"
	"forage/internal/site/config"
	"forage/internal/site/sitedir"
	"forage/internal/task/workerwire"
	"forage/lrms"
)

// Invite returns an invitation for so many sites. The peer in dir must be running when it is redeemed.
func Invite(dir string, expires time.Time, admin bool, uses int) (string, error) {
	credentials, settings, err := Load(sitedir.Dir(dir))
	if err != nil {
		return "", err
	}
	if settings.Listen == "" {
		return "", errors.New("this site does not listen, so no newcomer could reach it; run `forage invite` at a site that does")
	}
	addrs, err := mesh.Addrs(settings.Listen)
	if settings.Announce != "" {
		addrs, err = mesh.Announced(settings.Announce)
	}
	if err != nil {
		return "", err
	}
	invitation, err := credentials.Invite(addrs, expires, admin)
	if err != nil {
		return "", err
	}
	book, err := store.Share(sitedir.Dir(dir).Store())
	if err != nil {
		return "", err
	}
	if err := mesh.MembershipIn(book, credentials); err != nil {
		return "", errors.Join(err, book.Close())
	}
	return invitation.String(), errors.Join(book.Invited(invitation.Nonce, uses), book.Close())
}

// WithdrawInvitation lets no further site use an invitation that the site in dir has issued.
func WithdrawInvitation(dir, token string) error {
	credentials, _, err := Load(sitedir.Dir(dir))
	if err != nil {
		return err
	}
	invitation, err := identity.ParseInvitation(token)
	if err != nil {
		return err
	} else if invitation.Issuer.ID != credentials.ID {
		return errors.New("this site's present key did not issue that invitation; withdraw it where it was issued")
	}
	book, err := store.Share(sitedir.Dir(dir).Store())
	if err != nil {
		return err
	}
	return errors.Join(book.WithdrawInvitation(invitation.Nonce), book.Close())
}

// OwnMachine names the kind of the peer's own machine.
const OwnMachine = "machine"

// MachineToken returns the token with which a worker adds a machine to the site in dir. It takes the
// place of any earlier one for that name.
func MachineToken(dir, machine string) (string, error) {
	token, err := tokenWithoutSecret(sitedir.Dir(dir), machine)
	if err == nil {
		token.Secret, err = pool.AdmitMachine(sitedir.Dir(dir).Workers(), machine)
	}
	return token.String(), err
}

// Enrolment says how many machines a fleet's token enrols, and for how long.
type Enrolment struct {
	Uses int
	// Lasts is 0 to keep the expiry of a token that is still valid. A new one then lasts for a week.
	Lasts time.Duration
}

// FleetToken returns the token with which many machines enrol in the site in dir, and when that expires.
func FleetToken(dir, fleet string, e Enrolment) (string, time.Time, error) {
	token, err := tokenWithoutSecret(sitedir.Dir(dir), fleet)
	if err != nil {
		return "", time.Time{}, err
	} else if e.Uses > pool.MaxFleetSize {
		return "", time.Time{}, fmt.Errorf("a token enrols at most %d machines; make several fleets", pool.MaxFleetSize)
	}
	expires := time.Now().Add(cmp.Or(e.Lasts, 7*24*time.Hour))
	record, err := pool.AdmitFleet(sitedir.Dir(dir).Workers(), fleet, e.Uses, expires, e.Lasts > 0)
	token.Secret, token.IsForFleet = record.Secret, true
	return token.String(), time.Unix(record.Expires, 0), err
}

func tokenWithoutSecret(dir sitedir.Dir, name string) (token workerwire.MachineToken, err error) {
	credentials, settings, err := loadAsOwner(dir)
	switch {
	case err != nil:
		return token, err
	case settings.Workers.Listen == "":
		return token, fmt.Errorf(`this site takes no workers from other machines; `+
			`set listen = "0.0.0.0:4870" under [workers] in %s, and restart the peer`, dir.Config())
	case name == OwnMachine || slices.ContainsFunc(settings.Batch.Kinds, func(k lrms.KindSettings) bool { return k.Name == name }):
		return token, fmt.Errorf("the site already has a kind of node called %s; choose another name", name)
	}
	token = workerwire.MachineToken{Machine: name, Site: credentials.Name}
	token.Peer, _, err = WorkerEndpoint(dir, credentials, &settings.Workers)
	return token, err
}

// RevokeMachine ends the part of a machine or a fleet in the site in dir. With tokenOnly, a fleet's machines stay.
func RevokeMachine(dir, machine string, tokenOnly bool) error {
	if _, _, err := loadAsOwner(sitedir.Dir(dir)); err != nil {
		return err
	} else if tokenOnly {
		return pool.WithdrawFleetToken(sitedir.Dir(dir).Workers(), machine)
	}
	return pool.RevokeMachine(sitedir.Dir(dir).Workers(), machine)
}

// CheckMachineName returns an error unless a text can name a machine.
func CheckMachineName(name string) error { return pool.CheckMachineName(name) }

func loadAsOwner(dir sitedir.Dir) (*identity.Credentials, *config.Config, error) {
	if err := sitedir.CheckOwner(dir); err != nil {
		return nil, nil, err
	}
	return Load(dir)
}

// WorkerEndpoint returns what workers on other machines dial, and the key that answers there.
func WorkerEndpoint(
	dir sitedir.Dir, credentials *identity.Credentials, settings *config.Workers,
) (workerwire.Endpoint, ed25519.PrivateKey, error) {
	key, err := WorkersKey(dir, credentials)
	if err != nil {
		return workerwire.Endpoint{}, nil, err
	}
	address, err := workerAddress(settings)
	return workerwire.Endpoint{Address: address, Key: key.Public().(ed25519.PublicKey)}, key, err
}

// workerAddress returns the HOST:PORT that workers on other machines dial.
func workerAddress(settings *config.Workers) (address string, err error) {
	if settings.Address != "" {
		return settings.Address, nil
	}
	host, port, _ := net.SplitHostPort(settings.Listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host, err = os.Hostname()
	}
	return net.JoinHostPort(host, port), err
}
