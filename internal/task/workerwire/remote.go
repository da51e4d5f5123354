package workerwire

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net"
	"strings"
	"time"

	"forage/internal/wire"
)

// dialPatience bounds a dial with its TLS handshake. Without it, a firewall that drops packets would make a dial hang.
const dialPatience = 5 * time.Second

// ErrWrongPeer says that the program which answered at the peer's address does not have the site's key.
var ErrWrongPeer = errors.New("what answers there is not this site's peer")

// Endpoint is where a worker on another machine finds its peer.
type Endpoint struct {
	Address string            `cbor:"1,keyasint"`
	Key     ed25519.PublicKey `cbor:"2,keyasint"` // the one that the site keeps for its workers
}

// Dial connects over TLS. The key alone is trusted, so names, authorities and clocks play no part.
func (e *Endpoint) Dial(ctx context.Context) (net.Conn, error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialPatience}, Config: &tls.Config{
		MinVersion: tls.VersionTLS13, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !e.Key.Equal(state.PeerCertificates[0].PublicKey) {
				return ErrWrongPeer
			}
			return nil
		},
	}}
	return dialer.DialContext(ctx, "tcp", e.Address)
}

// Listen is the peer's side of Dial.
func Listen(address string, key ed25519.PrivateKey) (net.Listener, error) {
	var blank x509.Certificate
	certificate, err := x509.CreateCertificate(rand.Reader, &blank, &blank, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return tls.Listen("tcp", address, &tls.Config{
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
	})
}

// The first release cannot enrol, so a fleet's token has a prefix that it refuses.
const machineTokenPrefix, fleetTokenPrefix = "forage-worker-", "forage-fleet-"

// MachineToken is all that a worker needs to add one machine to a site.
type MachineToken struct {
	Machine string   `cbor:"1,keyasint"` // its name
	Secret  []byte   `cbor:"2,keyasint"`
	Site    string   `cbor:"3,keyasint"`
	Peer    Endpoint `cbor:"4,keyasint"`
	// IsForFleet says that Machine names a fleet, and that Secret enrols machines in it.
	IsForFleet bool `cbor:"5,keyasint,omitempty"`
}

func (t MachineToken) String() string {
	if t.IsForFleet {
		return fleetTokenPrefix + base64.RawURLEncoding.EncodeToString(wire.Marshal(t))
	}
	return machineTokenPrefix + base64.RawURLEncoding.EncodeToString(wire.Marshal(t))
}

// ParseMachineToken reads what String wrote.
func ParseMachineToken(text string) (MachineToken, error) {
	encoded, prefixed := strings.CutPrefix(strings.TrimSpace(text), machineTokenPrefix)
	if !prefixed {
		encoded, prefixed = strings.CutPrefix(encoded, fleetTokenPrefix)
	}
	if data, err := base64.RawURLEncoding.DecodeString(encoded); prefixed && err == nil {
		if token, err := wire.Unmarshal[MachineToken](data); err == nil && token.Machine != "" {
			return token, nil
		}
	}
	return MachineToken{}, errors.New("that is not a whole worker's token; " +
		"the site's admin gets one from `forage worker token NAME`")
}

// JoinedID returns a new ID for one process of a worker that was started by hand.
func JoinedID(machine string) string { return machine + "@" + strings.ToLower(rand.Text()[:10]) }

// MachineOf returns the name of a worker's machine, if the worker was started by hand.
func MachineOf(worker string) (machine string, joined bool) {
	machine, _, joined = strings.Cut(worker, "@")
	return machine, joined
}

// fleetSeparator is in no name that a person can give.
const fleetSeparator = "+"

// InFleet returns a machine's full name. The fleet is empty for a machine that has a token of its own.
func InFleet(fleet, host string) string {
	if fleet == "" {
		return host
	}
	return fleet + fleetSeparator + host
}

// SplitMachine undoes InFleet.
func SplitMachine(machine string) (fleet, host string) {
	if fleet, host, inFleet := strings.Cut(machine, fleetSeparator); inFleet {
		return fleet, host
	}
	return "", machine
}
