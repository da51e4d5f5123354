// Package web is the dashboard: static pages, built into the program, that call the local API as the user who
// signed in.
//
// A browser cannot prove which Unix user runs it. So `forage web` asks the peer, over its socket, for a link with
// a one-time token. The page trades that token for a session (signin.go, sessions.go), which can outlast a restart
// (resume.go), and sends the session's token with each call. A short list of calls is forwarded to the API as that user,
// some only if the user has allowed them (rights.go, downloads.go). All others are refused.
//
// Each listener has one goroutine, which ends with its context (listen.go). The pages are in static, and start at
// app.js.
package web

import (
	"embed"
	"fmt"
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

// handler serves the pages to anyone, and the API to those with a session. Names are the host
// names by which it may be reached, besides localhost.
func handler(all *sessions, names []string) http.Handler {
	mux := http.NewServeMux()
	pages, _ := fs.Sub(static, "static") // fails only for a malformed name
	mux.Handle("GET /", http.FileServerFS(pages))
	mux.HandleFunc("POST /session", all.signIn)
	mux.HandleFunc("GET /session/challenge", all.tellChallenge)
	mux.HandleFunc("PUT /session", all.signInAgain)
	mux.Handle("DELETE /session", all.signedIn(all.signOut))
	all.routeCalls(mux)
	return guard(http.NewCrossOriginProtection().Handler(mux), names)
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

func refuse(w http.ResponseWriter, status int, code api.ErrorCode, format string, args ...any) {
	apiwire.Answer(w, status, api.Error{Code: code, Message: fmt.Sprintf(format, args...)})
}
