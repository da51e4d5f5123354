package setup

import (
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

// Invite returns an invitation to the site in dir. Its peer must be running when it is redeemed.
func Invite(dir string, expires time.Time, admin bool) (string, error) {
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
	return invitation.String(), errors.Join(book.Invited(invitation.Nonce), book.Close())
}

// OwnMachine names the kind of the peer's own machine.
const OwnMachine = "machine"

// MachineToken returns the token with which a worker adds a machine to the site in dir. It takes the
// place of any earlier one for that name.
func MachineToken(dir, machine string) (string, error) {
	credentials, settings, err := loadAsOwner(sitedir.Dir(dir))
	switch {
	case err != nil:
		return "", err
	case settings.Workers.Listen == "":
		return "", fmt.Errorf(`this site takes no workers from other machines; `+
			`set listen = "0.0.0.0:4870" under [workers] in %s, and restart the peer`,
			sitedir.Dir(dir).Config())
	case machine == OwnMachine ||
		slices.ContainsFunc(settings.Batch.Kinds, func(k lrms.KindSettings) bool { return k.Name == machine }):
		return "", fmt.Errorf("the site already has a kind of node called %s; choose another name", machine)
	}
	token := workerwire.MachineToken{Machine: machine, Site: credentials.Name}
	if token.Peer, _, err = WorkerEndpoint(credentials, &settings.Workers); err != nil {
		return "", err
	}
	token.Secret, err = pool.AdmitMachine(sitedir.Dir(dir).Workers(), machine)
	return token.String(), err
}

// RevokeMachine ends a machine's token, and with it the machine's part in the site in dir.
func RevokeMachine(dir, machine string) error {
	if _, _, err := loadAsOwner(sitedir.Dir(dir)); err != nil {
		return err
	}
	return pool.RevokeMachine(sitedir.Dir(dir).Workers(), machine)
}

func loadAsOwner(dir sitedir.Dir) (*identity.Credentials, *config.Config, error) {
	if err := sitedir.CheckOwner(dir); err != nil {
		return nil, nil, err
	}
	return Load(dir)
}

// WorkerEndpoint returns what workers on other machines dial, and the key that answers there.
func WorkerEndpoint(
	credentials *identity.Credentials, settings *config.Workers,
) (workerwire.Endpoint, ed25519.PrivateKey, error) {
	key, err := credentials.Key.Raw()
	if err != nil {
		return workerwire.Endpoint{}, nil, err
	}
	endpoint := workerwire.Endpoint{Address: settings.Address, Key: ed25519.PrivateKey(key).Public().(ed25519.PublicKey)}
	if endpoint.Address == "" {
		host, port, _ := net.SplitHostPort(settings.Listen)
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host, err = os.Hostname()
		}
		endpoint.Address = net.JoinHostPort(host, port)
	}
	return endpoint, key, err
}
