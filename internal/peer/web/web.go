// Package web is the dashboard: static pages, built into the program, that call the local API as the user who
// signed in.
//
// A browser cannot prove which Unix user runs it. So `forage web` asks the peer, over its socket, for a link with
// a one-time token. The page trades that token for a session (sessions.go), and sends the session's token with
// each call. The handler in web.go forwards a short list of calls to the API as that user, and refuses all others.
//
// Each listener has one goroutine, which ends with its context (listen.go). The pages are in static, and start at
// app.js.
package web

import (
	"embed"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"forage/api"
	"forage/internal/apiwire"
)

//go:embed static
var static embed.FS

// policy lets a page load only its own files, and turn no text into markup or code.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// calls are all of the API that a browser may use. None submits a job or changes the site, so a
// stolen session runs no command of its own.
var calls = []string{
	"GET /v1/peer", "GET /v1/status", "GET /v1/sites", "GET /v1/usage", "GET /v1/history", "GET /v1/jobs",
	"GET /v1/jobs/{id}/details", "GET /v1/jobs/{id}/why", "GET /v1/jobs/{id}/log",
	"POST /v1/jobs/{id}/cancel", "POST /v1/jobs/{id}/retry", "POST /v1/jobs/{id}/release",
}

// handler serves the pages to anyone, and the API to those with a session. Names are the host
// names by which it may be reached, besides localhost.
func handler(all *sessions, names []string) http.Handler {
	mux := http.NewServeMux()
	pages, _ := fs.Sub(static, "static") // fails only for a malformed name
	mux.Handle("GET /", http.FileServerFS(pages))
	mux.HandleFunc("POST /session", func(w http.ResponseWriter, r *http.Request) {
		if token, ok := all.redeem(bearer(r)); ok {
			apiwire.Answer(w, http.StatusOK, struct {
				Token string `json:"token"`
			}{token})
		} else {
			refuse(w, http.StatusUnauthorized, api.CodeNotSignedIn, "This link has been used or has expired.")
		}
	})
	mux.HandleFunc("DELETE /session", func(w http.ResponseWriter, r *http.Request) {
		all.end(bearer(r))
		w.WriteHeader(http.StatusNoContent)
	})
	for _, pattern := range calls {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if asUser, ok := all.find(bearer(r)); ok {
				r.Header.Del("Authorization")
				asUser.ServeHTTP(w, r)
			} else {
				refuse(w, http.StatusUnauthorized, api.CodeNotSignedIn, "You are not signed in, or the peer has restarted.")
			}
		})
	}
	return guard(http.NewCrossOriginProtection().Handler(mux), names)
}

// bearer returns a request's token. The token is not kept in a cookie, because a browser would send a cookie along
// with other pages' requests, and to every port of the host, where other users may listen.
func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// guard adds the security headers to every answer, and refuses a request for an unknown host name.
func guard(next http.Handler, names []string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Cache-Control", "no-store")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		if knownHost(r.Host, names) {
			next.ServeHTTP(w, r)
		} else {
			refuse(w, http.StatusMisdirectedRequest, api.CodeBadHost,
				"the dashboard does not go by this name; open the link that `forage web` prints, or ask the admin to set web.url")
		}
	})
}

// knownHost reports whether a request's Host is one of the dashboard's own names. That stops DNS rebinding, in
// which a stranger points their own name at this machine. An IP address cannot be rebound, so any is accepted. So
// is any port, since a tunnel may use another.
func knownHost(hostPort string, names []string) bool {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = strings.Trim(hostPort, "[]")
	}
	_, err = netip.ParseAddr(host)
	isHost := func(name string) bool { return name != "" && strings.EqualFold(name, host) }
	return err == nil || isHost("localhost") || slices.ContainsFunc(names, isHost)
}

func refuse(w http.ResponseWriter, status int, code api.ErrorCode, message string) {
	apiwire.Answer(w, status, api.Error{Code: code, Message: message})
}
