package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/net/via"
	"forage/internal/site/sitedir"
	"forage/internal/task/workerwire"
)

// client reaches the peer through the tunnel of --via, a task's own socket, or the site's.
func (a *app) client() *api.Client {
	client := api.NewClient(cmp.Or(a.taskSocket(), a.Dir.Socket()))
	if a.tunnel != nil {
		client = api.NewClientThrough(a.tunnel.Dial)
	}
	var said atomic.Int64 // A log's two streams lose the peer together, and one message is enough.
	client.OnAway = func(err error) {
		if now := time.Now().UnixMilli(); now-said.Swap(now) > time.Second.Milliseconds() {
			away := "the peer is not running"
			if refusal, refused := errors.AsType[*api.Error](err); refused && refusal.Code == api.CodeHomeAway {
				away = "the job's home cannot be reached"
			}
			a.Say("%s; waiting for it to come back", away)
		}
	}
	return client
}

// taskSocket returns the socket that a worker gives to its task. It is empty unless this program runs inside a task,
// without --dir.
func (a *app) taskSocket() string {
	if a.DirFlag != "" {
		return ""
	}
	return os.Getenv(workerwire.SocketVariable)
}

// onlyHere are the commands that work on this machine's files, and not through a peer.
var onlyHere = []string{"init", "join", "serve", "invite", "backup", "restore", "worker", "proxy", "audit"}

// openTunnel logs in to the host that the user has named, if any.
func (a *app) openTunnel(command *cobra.Command) error {
	host := cmp.Or(a.ViaFlag, os.Getenv("FORAGE_VIA"))
	switch {
	case slices.Contains(onlyHere, console.TopName(command)):
		return a.RefuseVia(command)
	case host == "":
		return nil
	case strings.HasPrefix(host, "-") || strings.ContainsAny(host, " \t\n"):
		return console.Usage("%q is not a host; give --via HOST or USER@HOST, and put options in FORAGE_SSH or ~/.ssh/config", host)
	}
	// The program's path is not quoted, so that the remote shell can expand a leading ~.
	remote := cmp.Or(os.Getenv("FORAGE_VIA_PROGRAM"), "forage") + " proxy"
	if dir := cmp.Or(a.DirFlag, os.Getenv("FORAGE_DIR")); dir != "" {
		remote += " '--dir=" + strings.ReplaceAll(dir, "'", `'\''`) + "'"
	}
	a.tunnel = &via.Tunnel{SSH: cmp.Or(os.Getenv("FORAGE_SSH"), "ssh"), Host: host, Command: remote}
	return a.tunnel.Open(command.Context())
}

// holdsSite reports whether there is a site whose peer is worth waiting for. With --via there is, or the tunnel
// would not have opened.
func (a *app) holdsSite() bool {
	return a.tunnel != nil || (a.Dir.HoldsSite() && sitedir.CheckHost(a.Dir) == nil)
}

// homeSees reports whether a folder here is at the same path on the peer's machine.
func (a *app) homeSees(ctx context.Context, folder string) bool {
	return a.tunnel == nil || a.tunnel.Shares(ctx, folder)
}
