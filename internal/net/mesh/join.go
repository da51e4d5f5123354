package mesh

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/sec"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"forage/identity"
	"forage/internal/clock"
	"forage/internal/proxy"
	"forage/internal/wire"
)

const (
	// joinPatience covers an issuer that was started just before, and a handshake that is dropped.
	joinPatience = 3 * time.Second
	joinRetry    = 100 * time.Millisecond
	joinTimeout  = 10 * time.Second
)

// ErrUnreachable is returned when an invitation's issuer does not answer.
var ErrUnreachable = errors.New("cannot reach the site that issued the invitation")

// Welcome is what a newcomer gets from joining.
type Welcome struct {
	Credentials *identity.Credentials
	// Sites are the members that the issuer knows, itself first.
	Sites []Site
	// Charter is the issuer's. A newcomer must have it before it meets a thief of the founder's key.
	Charter *identity.Charter
}

// Site is a member and where it listens, as a Book holds it.
type Site struct {
	identity.Member
	Chain identity.Chain
	Addrs []string
}

// Remember writes the sites to the newcomer's book, so that it finds them without the issuer.
func (w *Welcome) Remember(book Book) error {
	if charter := w.Charter.Bytes(); charter != nil {
		if err := book.SaveCharter(charter); err != nil {
			return fmt.Errorf("cannot store the charter: %w", err)
		}
	}
	for _, s := range w.Sites {
		if err := book.Remember(s.ID.String(), s.Chain, s.Addrs); err != nil {
			return fmt.Errorf("cannot remember the site %s: %w", s.Name, err)
		}
	}
	return nil
}

// Join redeems an invitation for key. It may be repeated with the same key and name. A refusal
// matches ErrUnreachable, ErrVersion or one of refusals.
func Join(
	ctx context.Context, key crypto.PrivKey, invitation *identity.Invitation, name string, route *proxy.Route,
) (*Welcome, error) {
	if err := identity.CheckName(name); err != nil {
		return nil, err
	}
	h, err := newHost(key, route)
	if err != nil {
		return nil, err
	}
	defer func() { _ = h.Close() }()

	for giveUp := time.Now().Add(joinPatience); ; {
		answer, err := askToJoin(ctx, h, invitation, name)
		switch {
		case err == nil:
			return answer.welcome(key, invitation, name)
		case isAnotherSite(err, invitation.Issuer.Addrs):
			return nil, identity.ErrWrongIssuer
		case time.Now().After(invitation.Expires):
			// The issuer's clock decides on expiry, so this machine's clock is consulted only when the issuer is silent.
			return nil, identity.ErrExpired
		case time.Now().After(giveUp) || !clock.Sleep(ctx, joinRetry):
			if errors.Is(ctx.Err(), context.Canceled) {
				return nil, ctx.Err()
			}
			return nil, unreachable(invitation.Issuer, err)
		}
	}
}

func askToJoin(ctx context.Context, h host.Host, invitation *identity.Invitation, name string) (joinAnswer, error) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	swarmOf(h).Backoff().Clear(invitation.Issuer.ID)
	if err := h.Connect(ctx, invitation.Issuer); err != nil {
		return joinAnswer{}, err
	}
	stream, err := h.NewStream(ctx, invitation.Issuer.ID, joinProtocol)
	if err != nil {
		return joinAnswer{}, err
	}
	context.AfterFunc(ctx, func() { _ = stream.Reset() })
	if err := wire.Write(stream, joinRequest{Invitation: invitation.String(), Name: name, Version: protocolVersion}); err != nil {
		return joinAnswer{}, err
	}
	return wire.Read[joinAnswer](bufio.NewReader(stream), wire.MaxFrame)
}

func (a joinAnswer) welcome(key crypto.PrivKey, invitation *identity.Invitation, name string) (*Welcome, error) {
	if err := checkVersion("the site that issued the invitation", a.Version, protocolVersion); err != nil {
		return nil, err
	}
	if refusal := refusals[a.Refusal]; refusal != nil {
		return nil, refusal
	}
	if a.Reason != "" {
		return nil, fmt.Errorf("the site that issued the invitation refused: %s", printable(a.Reason))
	}
	credentials, err := identity.NewCredentials(key, a.Chain)
	if err == nil && (credentials.Federation != invitation.Federation || credentials.Name != name) {
		err = errors.New("it is for another federation or name")
	}
	welcome := &Welcome{Credentials: credentials}
	if err == nil {
		welcome.Charter, err = identity.OpenCharter(invitation.Federation, a.Charter)
	}
	if err != nil {
		return nil, fmt.Errorf("the site that issued the invitation sent a bad chain: %w; "+
			"ask another member to run `forage invite`", err)
	}
	for _, introduced := range a.Sites[:min(len(a.Sites), maxIntroduced)] {
		member, err := introduced.Chain.Verify(credentials.Federation)
		if err != nil || member.ID == credentials.ID {
			continue
		}
		addrs := parseAddrs(introduced.Addrs)
		if member.ID == invitation.Issuer.ID {
			addrs = multiaddr.Unique(slices.Concat(invitation.Issuer.Addrs, addrs))
		}
		welcome.Sites = append(welcome.Sites, Site{Member: member, Chain: introduced.Chain, Addrs: formatAddrs(addrs)})
	}
	return welcome, nil
}

// printable makes another site's words safe for a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text[:min(len(text), 500)])
}

// isAnotherSite reports whether a site with another key answered. On loopback that proves nothing
// if the issuer has other addresses: it may be on another machine.
func isAnotherSite(err error, addrs []multiaddr.Multiaddr) bool {
	dial, ok := errors.AsType[*swarm.DialError](err)
	if !ok {
		return false
	}
	local := len(slices.DeleteFunc(slices.Clone(addrs), manet.IsIPLoopback)) == 0
	return slices.ContainsFunc(dial.DialErrors, func(failure swarm.TransportError) bool {
		return errors.As(failure.Cause, new(sec.ErrPeerIDMismatch)) && (local || !manet.IsIPLoopback(failure.Address))
	})
}

// unreachable puts libp2p's many lines about a failed dial into one.
func unreachable(issuer peer.AddrInfo, err error) error {
	places := formatAddrs(issuer.Addrs)
	for i, addr := range issuer.Addrs {
		if parts := strings.Split(places[i], "/"); len(addr) == 2 && len(parts) == 5 {
			places[i] = net.JoinHostPort(parts[2], parts[4])
		}
	}
	cause := "no Forage peer answered"
	if errors.Is(err, syscall.ECONNREFUSED) {
		cause = "the connection was refused"
	}
	if failed, isProxied := errors.AsType[*proxy.Error](err); isProxied {
		return fmt.Errorf("%w at %s through %s. Check the proxy's address and login; if it allows only some ports, "+
			"ask an inviter that listens on one of those",
			ErrUnreachable, printable(strings.Join(places, " or ")), printable(failed.Error()))
	}
	return fmt.Errorf("%w at %s: %s; check that `forage serve` is running there and that no firewall blocks the port, "+
		"then run `forage join` again", ErrUnreachable, printable(strings.Join(places, " or ")), cause)
}
