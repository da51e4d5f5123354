package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"forage/api"
)

// maxConnections keeps strangers who reach the port from using up the file descriptors that tasks and sites need.
const maxConnections = 512

// Dashboard is the web pages at one address, with their sessions.
type Dashboard struct {
	base     string
	sessions sessions
}

// Open serves a dashboard at HOST:PORT until ctx ends. If a proxy stands in front of it, public is the proxy's
// URL.
func Open(ctx context.Context, address, public string, log *slog.Logger) (*Dashboard, error) {
	host, _, _ := net.SplitHostPort(address)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host, _ = os.Hostname()
	}
	proxy, err := url.Parse(public)
	if err != nil {
		return nil, err
	}
	d := new(Dashboard)
	port, err := Serve(ctx, address, handler(&d.sessions, []string{host, proxy.Hostname()}), log)
	if err != nil {
		return nil, err
	}
	d.base = strings.TrimSuffix(cmp.Or(public, "http://"+net.JoinHostPort(host, strconv.Itoa(port))), "/")
	return d, nil
}

// SignIn returns a link that can be opened once. That browser's calls then go to asUser. The token
// is in the fragment, which reaches no proxy's log.
func (d *Dashboard) SignIn(user string, asUser http.Handler) api.Link {
	token, expires := d.sessions.invite(user, asUser)
	return api.Link{URL: d.base + "/#/signin/" + token, ExpiresAt: expires}
}

// Serve answers HTTP at HOST:PORT, in the background, until ctx ends.
func Serve(ctx context.Context, address string, handler http.Handler, log *slog.Logger) (port int, err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return 0, fmt.Errorf("cannot listen on %s: %w", address, errors.Unwrap(err))
	}
	server := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			log.Warn("no longer answering", "address", address, "error", err)
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// Through returns a handler that forwards calls to a peer's socket, which dial connects to. The peer answers them
// as the user of that connection.
func Through(dial func(context.Context) (net.Conn, error)) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "forage" },
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }},
		ErrorLog:  slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			refuse(w, http.StatusBadGateway, api.CodeSiteUnreachable, err.Error())
		},
	}
}
