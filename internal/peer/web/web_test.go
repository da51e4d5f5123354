package web

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"forage/api"
)

// echo stands for the API as one user.
func echo(user string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "answered for "+user) })
}

// openSession signs a user in, and returns the session's token.
func openSession(all *sessions, user string, asUser http.Handler, allows ...api.Right) string {
	link, _ := all.invite(Account{User: user}, allows, asUser)
	session, _ := all.redeem(link, nil)
	return session.token.text
}

// ask makes a call such as "GET /v1/jobs".
func ask(all *sessions, call, token, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(call, " ")
	request, response := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Host = "localhost"
	request.Header.Set("Authorization", "Bearer "+token)
	handler(all, nil).ServeHTTP(response, request)
	return response
}

func TestOnlyASessionFromTheDashboardsOwnPagesReachesTheAPI(t *testing.T) {
	var all sessions
	unopened, _ := all.invite(Account{User: "ann"}, nil, echo("ann"))
	link, _ := all.invite(Account{User: "bob"}, nil, echo("bob"))
	opened, _ := all.redeem(link, nil)
	session := opened.token.text
	for _, c := range []struct {
		name, call, host, token string
		header                  [2]string
		want                    int
	}{
		{name: "a session", call: "GET /v1/jobs", host: "127.0.0.1:8000", token: session, want: 200},
		{name: "through a tunnel", call: "GET /v1/jobs", host: "localhost:9", token: session, want: 200},
		{name: "by IPv6", call: "GET /v1/jobs", host: "[::1]", token: session, want: 200},
		{
			name: "through the proxy", call: "POST /v1/jobs/x/cancel", host: "Forage.test", token: session,
			header: [2]string{"Origin", "https://Forage.test"}, want: 200,
		},
		{name: "no token", call: "GET /v1/jobs", host: "localhost", want: 401},
		{name: "a link's token", call: "GET /v1/jobs", host: "localhost", token: unopened, want: 401},
		{name: "a used link", call: "POST /session", host: "localhost", token: link, want: 401},
		{name: "a session as a link", call: "POST /session", host: "localhost", token: session, want: 401},
		{name: "a rebound name", call: "GET /v1/jobs", host: "other.test:8000", token: session, want: 421},
		{name: "a name that begins like an address", call: "GET /", host: "127.0.0.1.other.test", want: 421},
		{
			name: "another port's page", call: "POST /v1/jobs/x/cancel", host: "localhost:1", token: session,
			header: [2]string{"Origin", "http://localhost:2"}, want: 403,
		},
		{
			name: "another site's page", call: "POST /session", host: "localhost", token: unopened,
			header: [2]string{"Sec-Fetch-Site", "cross-site"}, want: 403,
		},
		{name: "a submission", call: "POST /v1/jobs", host: "localhost", token: session, want: 405},
		{name: "an update", call: "POST /v1/jobs/x/update", host: "localhost", token: session, want: 405},
		{name: "a further link", call: "POST /v1/signin", host: "localhost", token: session, want: 405},
		{name: "a job's files", call: "GET /v1/jobs/x/outputs", host: "localhost", token: session, want: 404},
	} {
		method, path, _ := strings.Cut(c.call, " ")
		request, response := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
		request.Host = c.host
		request.Header.Set("Authorization", "Bearer "+c.token)
		request.Header.Set(c.header[0], c.header[1])
		handler(&all, []string{"forage.test", ""}).ServeHTTP(response, request)
		if reached := response.Body.String() == "answered for bob"; response.Code != c.want || reached != (c.want == 200) {
			t.Errorf("%s: want %d, got %d %s", c.name, c.want, response.Code, response.Body)
		}
		if !strings.Contains(response.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: no policy", c.name)
		}
	}
}

func TestLinksAndSessionsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all sessions
		open := func(user string) string {
			return openSession(&all, user, echo(user))
		}
		expect := func(what, session string, want bool) {
			t.Helper()
			if _, live := all.find(session); live != want {
				t.Errorf("%s: live is %v", what, live)
			}
		}
		late, _ := all.invite(Account{User: "ann"}, nil, echo("ann"))
		kept, signedOut, crowded := open("ann"), open("ann"), open("bob")
		ask(&all, "DELETE /session", signedOut, "")
		expect("after signing out", signedOut, false)
		for range maxGrants {
			expect("within the bound", crowded, true)
			open("bob")
		}
		expect("past the bound", crowded, false)
		time.Sleep(linkLasts)
		if _, ok := all.redeem(late, nil); ok {
			t.Error("an old link signed in")
		}
		expect("another user's", kept, true)
		time.Sleep(sessionLasts)
		expect("after a day", kept, false)
	})
}

func TestAStreamEndsWithItsSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all sessions
		endless := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		began, lasted := time.Now(), make(chan time.Duration)
		signedOut := openSession(&all, "ann", endless)
		for _, token := range []string{signedOut, openSession(&all, "ann", endless)} {
			go func() {
				ask(&all, "GET /v1/jobs/x/log?follow=true", token, "")
				lasted <- time.Since(began)
			}()
		}
		time.Sleep(time.Hour)
		ask(&all, "DELETE /session", signedOut, "")
		if first, second := <-lasted, <-lasted; first != time.Hour || second != sessionLasts {
			t.Errorf("the streams lasted %v and %v", first, second)
		}
	})
}
