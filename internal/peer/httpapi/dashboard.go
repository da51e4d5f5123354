package httpapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"

	"forage/api"
	"forage/internal/peer/service"
	"forage/internal/peer/settings"
	"forage/internal/peer/web"
	"forage/internal/site/config"
)

// Dashboard is the door for browsers. It takes no port until a user asks for a link, unless the admin has fixed one, or
// a browser is still signed in from before a restart.
type Dashboard struct {
	ctx      context.Context
	routes   http.Handler
	callers  *service.Callers
	settings *settings.Live
	log      *slog.Logger

	mu    sync.Mutex
	pages *web.Dashboard
}

// Start listens at once if the admin has fixed the dashboard's port, so that a port which is taken stops the peer's start.
func (d *Dashboard) Start() error {
	listen, awaited := d.settings.Started.Web.Listen, web.Awaited(d.options())
	if listen != "" && !config.AnyPort(listen) {
		_, err := d.open()
		return err
	}
	if awaited {
		if _, err := d.open(); err != nil {
			d.log.Warn("the dashboard is not back", "error", err)
		}
	}
	return nil
}

func (d *Dashboard) options() *web.Options {
	wanted := &d.settings.Started.Web
	return &web.Options{Address: wanted.Listen, Public: wanted.URL, File: d.settings.Dir.Sessions(), Readmit: d.readmit, Log: d.log}
}

func (d *Dashboard) open() (*web.Dashboard, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.settings.Started.Web.Listen == "" {
		return nil, errors.New("this site has no dashboard; its admin can set listen under [web] in config.toml, and restart the peer")
	}
	if d.pages == nil {
		pages, err := web.Open(d.ctx, d.options())
		if err != nil {
			return nil, fmt.Errorf("%w; free that port, or change web.listen in %s", err, d.settings.Dir.Config())
		}
		d.pages = pages
	}
	return d.pages, nil
}

// signIn returns a link that begins a session. The requests of that session reach the routes as the given caller.
func (d *Dashboard) signIn(caller service.Caller, allow string) (api.Link, error) {
	rights, err := api.ParseRights(allow)
	if err != nil {
		return api.Link{}, service.Refuse(api.CodeBadRequest, "%v", err)
	}
	if slices.Contains(rights, api.RightAdmin) {
		if err := caller.Require(service.Admin); err != nil {
			return api.Link{}, err
		}
	}
	pages, err := d.open()
	if err != nil {
		return api.Link{}, service.Refuse(api.CodeNoDashboard, "%v", err)
	}
	return pages.SignIn(web.Account{User: caller.User(), UID: caller.UID()}, rights, d.as(caller)), nil
}

// readmit judges an account afresh, as the socket would. It may have been removed, or made the one for guests.
func (d *Dashboard) readmit(who web.Account) (http.Handler, error) {
	caller, err := d.callers.Local(who.UID)
	if err != nil {
		return nil, err
	} else if caller.User() != who.User {
		return nil, errors.New("that account has been removed or renamed")
	}
	return d.as(caller), nil
}

func (d *Dashboard) as(caller service.Caller) http.Handler {
	who := identify(func() (service.Caller, error) { return caller, nil })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.routes.ServeHTTP(w, r.WithContext(withCaller(r.Context(), who)))
	})
}
