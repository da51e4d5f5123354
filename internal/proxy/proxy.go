// Package proxy opens TCP connections through an HTTP CONNECT or SOCKS5 proxy.
//
// Choose reads the setting and the environment, and returns a Route. Its Dial decides for each address whether the proxy is used.
package proxy

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	socks "golang.org/x/net/proxy"
)

// None is the setting that dials directly, whatever the environment says.
const None = "none"

var defaultPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// Route is a way out through a proxy.
type Route struct {
	url *url.URL
	// isBinding is set for the site's own setting. A proxy from the environment may be meant for other programs, so a
	// connection that it refuses is tried directly too.
	isBinding bool
	// isFor applies NO_PROXY, and leaves out loopback.
	isFor func(*url.URL) (*url.URL, error)
}

// Error is a failure to connect through a proxy.
type Error struct {
	Proxy string
	Cause error
}

func (e *Error) Error() string { return fmt.Sprintf("the proxy %s: %v", e.Proxy, e.Cause) }
func (e *Error) Unwrap() error { return e.Cause }

// Check returns an error unless a text is a valid setting. The error never shows a password.
func Check(setting string) (err error) {
	if setting != "" && setting != None {
		_, err = parse(setting)
	}
	return err
}

func parse(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || defaultPorts[u.Scheme] == "" || u.Hostname() == "" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return nil, errors.New("a proxy is like http://HOST:PORT or socks5://USER:PASSWORD@HOST:PORT; " +
			"write any of / ? # @ % in a password as %2F %3F %23 %40 %25")
	}
	u.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
	return u, nil
}

// Choose returns the route that a setting names. With an empty one, HTTPS_PROXY or ALL_PROXY does. It returns nil for no proxy.
func Choose(setting string) (*Route, error) {
	variables := httpproxy.FromEnvironment()
	text := cmp.Or(setting, variables.HTTPSProxy, os.Getenv("ALL_PROXY"), os.Getenv("all_proxy"))
	if text == "" || text == None {
		return nil, nil
	}
	u, err := parse(text)
	if err != nil && setting == "" {
		return nil,
			fmt.Errorf(`cannot use the proxy in HTTPS_PROXY or ALL_PROXY: %w. To use none, set proxy = "none" in config.toml`, err)
	} else if err != nil {
		return nil, err
	}
	variables.HTTPSProxy = u.String()
	return &Route{url: u, isBinding: setting != "", isFor: variables.ProxyFunc()}, nil
}

// String names the proxy without its login.
func (r *Route) String() string { return r.url.Scheme + "://" + r.url.Host }

// Carries reports whether connections to a HOST:PORT go through the proxy. Another machine's loopback is not this one's, so
// those to loopback do so only if the site's own setting names a proxy there.
func (r *Route) Carries(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	if isLoopback(host) {
		return r.isBinding && isLoopback(r.url.Hostname())
	}
	chosen, _ := r.isFor(&url.URL{Scheme: "https", Host: address})
	return chosen != nil
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// Dial connects to a HOST:PORT that the route carries. The proxy looks the host up, since this machine may have no DNS.
func (r *Route) Dial(ctx context.Context, address string) (net.Conn, error) {
	trying := ctx
	if deadline, has := ctx.Deadline(); has && !r.isBinding {
		var cancel context.CancelFunc
		trying, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	conn, err := r.through(trying, address)
	if err == nil {
		return conn, nil
	}
	if !r.isBinding {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", address); err == nil {
			return conn, nil
		}
	}
	return nil, &Error{r.String(), err}
}

func (r *Route) through(ctx context.Context, address string) (net.Conn, error) {
	if strings.HasPrefix(r.url.Scheme, "socks") {
		dialer, err := socks.FromURL(r.url, new(net.Dialer))
		if err != nil {
			return nil, err
		}
		return dialer.(socks.ContextDialer).DialContext(ctx, "tcp", address)
	}
	var dialer socks.ContextDialer = new(net.Dialer)
	if r.url.Scheme == "https" {
		dialer = new(tls.Dialer)
	}
	conn, err := dialer.DialContext(ctx, "tcp", r.url.Host)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	tunnel, err := r.connect(conn, address)
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return tunnel, nil
}

// connect asks an HTTP proxy for a tunnel.
func (r *Route) connect(conn net.Conn, address string) (net.Conn, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if login := r.url.User; login != nil {
		password, _ := login.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, request) //nolint:bodyclose // what follows the header is the tunnel
	switch {
	case err != nil:
		return nil, fmt.Errorf("it does not answer as an HTTP proxy does: %w", err)
	case response.StatusCode == http.StatusProxyAuthRequired || response.StatusCode == http.StatusUnauthorized:
		return nil, errors.New("it wants a login, or another one; give it as http://USER:PASSWORD@HOST:PORT")
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("it refuses to connect to %s (%.60q); many proxies allow only port 443", address, response.Status)
	}
	return tunnel{conn, reader}, nil
}

// tunnel is a connection whose first bytes may have been read along with the proxy's answer.
type tunnel struct {
	net.Conn
	reader *bufio.Reader
}

func (t tunnel) Read(p []byte) (int, error) { return t.reader.Read(p) }
