package web

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"forage/api"
	"forage/internal/apiwire"
)

// This file has the routes by which a page begins, resumes and ends its session.

// proof is what a browser shows of its key.
type proof struct {
	Key       []byte `json:"public_key"`
	Signature []byte `json:"signature"`
}

// welcome tells a page of its session.
type welcome struct {
	Token   string      `json:"token"`
	Allows  []api.Right `json:"allows"`
	Expires time.Time   `json:"expires_at"`
}

func greet(w http.ResponseWriter, session *grant) {
	apiwire.Answer(w, http.StatusOK, welcome{session.token.text, append([]api.Right{}, session.Allows...), session.Expires})
}

// readBody decodes a JSON body, which may be empty. It refuses a field that T lacks, and has answered if it returns false.
func readBody[T any](w http.ResponseWriter, r *http.Request, maxBytes int64) (body T, ok bool) {
	// A stranger could otherwise keep one of the few connections for ever.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(requestPatience))
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBytes))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil && !errors.Is(err, io.EOF) {
		refuse(w, http.StatusBadRequest, api.CodeBadRequest, "the request cannot be read: %.200v; reload the page", err)
		return body, false
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	return body, true
}

const maxProofBytes = 1 << 10

func (s *sessions) signIn(w http.ResponseWriter, r *http.Request) {
	shown, ok := readBody[proof](w, r, maxProofBytes)
	if !ok {
		return
	}
	if _, err := parseKey(shown.Key); err != nil && len(shown.Key) > 0 {
		refuse(w, http.StatusBadRequest, api.CodeBadRequest, "the browser's key is not one of P-256; reload the page")
	} else if session, ok := s.redeem(bearer(r), shown.Key); ok {
		greet(w, &session)
	} else {
		refuse(w, http.StatusUnauthorized, api.CodeNotSignedIn, "This link has been used or has expired.")
	}
}

func (s *sessions) tellChallenge(w http.ResponseWriter, _ *http.Request) {
	apiwire.Answer(w, http.StatusOK, struct {
		Challenge string `json:"challenge"`
	}{s.challenge})
}

func (s *sessions) signInAgain(w http.ResponseWriter, r *http.Request) {
	shown, ok := readBody[proof](w, r, maxProofBytes)
	if !ok {
		return
	}
	if session, err := s.resume(shown.Key, shown.Signature); err == nil {
		greet(w, &session)
	} else {
		refuseStranger(w, err)
	}
}

func (s *sessions) signOut(w http.ResponseWriter, _ *http.Request, session *grant) {
	if err := s.end(session); err != nil {
		refuse(w, http.StatusInternalServerError, api.CodeInternal, "The peer cannot change its file of sessions; tell the admin.")
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// sessionHandler answers a browser that is signed in.
type sessionHandler func(http.ResponseWriter, *http.Request, *grant)

func (s *sessions) signedIn(next sessionHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if session, ok := s.find(bearer(r)); ok {
			next(w, r, &session)
		} else {
			refuseStranger(w, errNotSignedIn)
		}
	}
}

func refuseStranger(w http.ResponseWriter, why error) {
	refuse(w, http.StatusUnauthorized, api.CodeNotSignedIn, "You are not signed in: %v.", why)
}

// bearer returns a request's token. The token is not kept in a cookie, because a browser would send a cookie along
// with other pages' requests, and to every port of the host, where other users may listen.
func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}
