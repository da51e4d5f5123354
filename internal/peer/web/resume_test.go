package web

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"forage/api"
)

// restarts is a dashboard that is opened again and again, with one browser's key.
type restarts struct {
	*testing.T
	*Dashboard
	options Options
	key     *ecdsa.PrivateKey
	public  []byte
	token   string
	cancel  context.CancelFunc
}

func signedInOnce(t *testing.T) *restarts {
	r := &restarts{T: t, options: Options{
		Address: "127.0.0.1:0", File: filepath.Join(t.TempDir(), "sessions.json"), Log: slog.New(slog.DiscardHandler),
		Readmit: func(who Account) (http.Handler, error) { return echo(who.User), nil },
	}}
	r.key, _ = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	r.public, _ = r.key.PublicKey.Bytes()
	r.start()
	link, _ := r.sessions.invite(Account{User: "ann", UID: 7}, []api.Right{api.RightResize}, echo("ann"))
	session, _ := r.sessions.redeem(link, r.public)
	r.token = session.token.text
	return r
}

func (r *restarts) start() {
	ctx, cancel := context.WithCancel(r.Context())
	opened, err := Open(ctx, &r.options)
	if err != nil {
		r.Fatal(err)
	}
	r.Dashboard, r.cancel = opened, cancel
}

// stop returns a listener at the port that the dashboard has given up.
func (r *restarts) stop() net.Listener {
	r.cancel()
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		listener, err := net.Listen("tcp", strings.TrimPrefix(r.base, "http://"))
		if err == nil {
			return listener
		} else if time.Since(start) > time.Minute {
			r.Fatal(err)
		}
	}
}

func (r *restarts) restart() {
	_ = r.stop().Close()
	r.start()
}

func (r *restarts) resumeWith(challenge string) (grant, error) {
	digest := sha256.Sum256([]byte(challenge))
	first, second, err := ecdsa.Sign(rand.Reader, r.key, digest[:])
	if err != nil {
		r.Fatal(err)
	}
	return r.sessions.resume(r.public, append(first.FillBytes(make([]byte, 32)), second.FillBytes(make([]byte, 32))...))
}

func TestASessionIsResumedOnlyByAFreshProof(t *testing.T) {
	r := signedInOnce(t)
	address, oldChallenge := r.base, r.sessions.challenge
	before, _ := r.sessions.find(r.token)
	stored, _ := os.ReadFile(r.options.File)
	if info, err := os.Stat(r.options.File); err != nil || info.Mode() != 0o600 || strings.Contains(string(stored), r.token) {
		t.Errorf("the file is %v and holds %s: %v", info, stored, err)
	}
	r.restart()
	for _, token := range []string{r.token, ""} {
		if _, ok := r.sessions.find(token); ok {
			t.Errorf("the token %q works after a restart", token)
		}
	}
	if _, err := r.resumeWith(oldChallenge); err == nil {
		t.Error("a proof from before the restart works")
	}
	after, err := r.resumeWith(r.sessions.challenge)
	if err != nil || r.base != address || after.Account != before.Account ||
		!slices.Equal(after.Allows, before.Allows) || !after.Expires.Equal(before.Expires) {
		t.Fatalf("%+v at %s became %+v at %s: %v", before.terms, address, after.terms, r.base, err)
	}
	if again, _ := r.resumeWith(r.sessions.challenge); again.token != after.token {
		t.Error("a second tab took the first one's token away")
	}
	if got := ask(&r.sessions, "GET /v1/jobs", after.token.text, "").Body.String(); got != "answered for ann" {
		t.Errorf("got %s", got)
	}
}

func TestWhatEndsAStoredSession(t *testing.T) {
	for name, happen := range map[string]func(*restarts){
		"signing out": func(r *restarts) { ask(&r.sessions, "DELETE /session", r.token, "") },
		"signing out while the file cannot be written": func(r *restarts) {
			link, _ := r.sessions.invite(Account{User: "bob"}, nil, echo("bob"))
			r.sessions.redeem(link, []byte("another key"))
			_ = os.Mkdir(r.options.File+".new", 0o700)
			ask(&r.sessions, "DELETE /session", r.token, "")
		},
		"its age": func(r *restarts) {
			r.Age(sessionLasts)
			_ = r.sessions.file.save([]terms{r.sessions.grants[0].terms})
		},
		"too many others": func(r *restarts) {
			for range maxGrants {
				r.sessions.invite(Account{User: "ann"}, nil, echo("ann"))
			}
		},
		"the end of its account": func(r *restarts) {
			r.options.Readmit = func(Account) (http.Handler, error) { return nil, errors.New("removed") }
		},
		"another address": func(r *restarts) { r.options.Public = "https://forage.test" },
		"a time without a dashboard": func(r *restarts) {
			if !Awaited(&r.options) || Awaited(&Options{File: r.options.File, Log: r.options.Log}) {
				r.Error("a browser is awaited at the wrong address")
			}
		},
		"a damaged file": func(r *restarts) { _ = os.WriteFile(r.options.File, []byte("{"), 0o600) },
		"the loss of the port": func(r *restarts) {
			defer r.stop().Close()
			r.start()
			if _, err := r.resumeWith(r.sessions.challenge); err == nil {
				r.Error("the session is resumed at another port")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := signedInOnce(t)
			happen(r)
			r.restart()
			if _, err := r.resumeWith(r.sessions.challenge); err == nil {
				t.Error("the session is back")
			}
		})
	}
}
