package web

import (
	"cmp"
	"context"
	"crypto/rand"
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

const (
	// maxConnections keeps strangers who reach the port from using up the file descriptors that tasks and sites need.
	maxConnections = 512
	// requestPatience is how long a browser may take to send a request.
	requestPatience = 10 * time.Second
)

// Options say where a dashboard is, and whether its sessions outlast it.
type Options struct {
	// Address is HOST:PORT. If a proxy stands in front of it, Public is the proxy's URL.
	Address, Public string
	// File, if set, keeps the sessions. Readmit then checks the account of each that is resumed, and returns the API as that
	// account.
	File    string
	Readmit func(Account) (http.Handler, error)
	Log     *slog.Logger
}

// Dashboard is the web pages at one address, with their sessions.
type Dashboard struct {
	base     string
	sessions sessions
}

// Open serves a dashboard until ctx ends.
func Open(ctx context.Context, options *Options) (*Dashboard, error) {
	host, _, _ := net.SplitHostPort(options.Address)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host, _ = os.Hostname()
	}
	proxy, err := url.Parse(options.Public)
	if err != nil {
		return nil, err
	}
	d := &Dashboard{sessions: sessions{challenge: rand.Text(), readmit: options.Readmit}}
	listener, err := d.listen(options)
	if err != nil {
		return nil, err
	}
	serve(ctx, listener, handler(&d.sessions, []string{host, proxy.Hostname()}), options.Log)
	d.base = strings.TrimSuffix(cmp.Or(options.Public, "http://"+net.JoinHostPort(host, strconv.Itoa(portOf(listener)))), "/")
	return d, nil
}

// listen takes the port at which the stored sessions were begun, and takes those up. If another program has that port, it
// ends them, since that program could pass their browsers' proofs on to this one.
func (d *Dashboard) listen(options *Options) (net.Listener, error) {
	if options.File == "" {
		return listenAt(options.Address)
	}
	file := loadSessions(options)
	d.sessions.file = file
	if len(file.Sessions) > 0 {
		host, _, _ := net.SplitHostPort(options.Address)
		listener, err := listenAt(net.JoinHostPort(host, strconv.Itoa(file.Port)))
		if err == nil {
			for _, agreed := range file.Sessions {
				g := newGrant(agreed)
				g.opened = true
				d.sessions.grants = append(d.sessions.grants, g)
			}
			return listener, nil
		}
		options.Log.Warn("the dashboard has lost its port, so its users must sign in again", "error", err)
		_ = file.save(nil) // It has logged the failure.
	}
	listener, err := listenAt(options.Address)
	if err == nil {
		file.Port = portOf(listener)
	}
	return listener, err
}

// SignIn returns a link that can be opened once. That browser's calls then go to asUser. The token
// is in the fragment, which reaches no proxy's log.
func (d *Dashboard) SignIn(who Account, allows []api.Right, asUser http.Handler) api.Link {
	token, expires := d.sessions.invite(who, allows, asUser)
	return api.Link{URL: d.base + "/#/signin/" + token, ExpiresAt: expires, Allows: allows}
}

// Serve answers HTTP at HOST:PORT, in the background, until ctx ends.
func Serve(ctx context.Context, address string, handler http.Handler, log *slog.Logger) (port int, err error) {
	listener, err := listenAt(address)
	if err != nil {
		return 0, err
	}
	serve(ctx, listener, handler, log)
	return portOf(listener), nil
}

func listenAt(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, errors.Unwrap(err))
	}
	return listener, nil
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

func serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) {
	server := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: requestPatience,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			log.Warn("no longer answering", "address", listener.Addr(), "error", err)
		}
	}()
}

// Through returns a handler that forwards calls to a peer's socket, which dial connects to. The peer answers them
// as the user of that connection.
func Through(dial func(context.Context) (net.Conn, error)) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "forage" },
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }},
		ErrorLog:  slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			refuse(w, http.StatusBadGateway, api.CodeSiteUnreachable, "%v", err)
		},
	}
}
