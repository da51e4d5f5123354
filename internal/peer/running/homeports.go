package running

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"syscall"

	"forage/internal/sockets"
	"forage/internal/task/account"
	"forage/internal/task/sandbox"
)

// dialAs connects to a port of this machine's loopback, for a user's task. A server may trust a client for its account, so the
// connection must not be worth more than the user's own. If the peer cannot make it under the user's account, the server
// must be the user's.
func dialAs(ctx context.Context, user string, port uint16) (*net.TCPConn, error) {
	owner := account.Own()
	if user != account.UserName(owner.UID) {
		var err error
		if owner, err = account.Named(user); err != nil {
			return nil, fmt.Errorf("the home's machine has no account %s", user)
		}
	}
	var conn net.Conn
	dial := func() (err error) {
		for _, host := range [...]string{"127.0.0.1", "[::1]"} {
			if conn, err = new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint(host, ":", port)); !errors.Is(err, syscall.ECONNREFUSED) {
				break
			}
		}
		if err != nil {
			return fmt.Errorf("nothing answers on port %d of the home's machine", port)
		}
		return nil
	}
	var err error
	if os.Getuid() == 0 || os.Getuid() == owner.UID {
		err = (*sandbox.Account)(owner).Do(dial)
	} else if err = checkOwnServer(owner, port); err == nil {
		err = dial()
	}
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

func checkOwnServer(owner *account.Account, port uint16) error {
	listeners, err := sockets.Listeners(sockets.Self, port)
	switch {
	case err != nil:
		return err
	case len(listeners) == 0:
		return fmt.Errorf("nothing answers on port %d of the home's machine", port)
	case slices.ContainsFunc(listeners, func(s sockets.TCP) bool { return s.UID != owner.UID }):
		return fmt.Errorf("the server on port %d of the home's machine is not %s's, and this site's peer leads only to a user's own",
			port, owner.Name)
	}
	return nil
}
