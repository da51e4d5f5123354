package httpapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"

	"forage/api"
	"forage/internal/peer/service"
	"forage/internal/peer/settings"
	"forage/internal/peer/web"
	"forage/internal/site/config"
)

// Dashboard is the door for browsers. It takes no port until a user asks for a link, unless the admin has fixed one.
type Dashboard struct {
	ctx      context.Context
	routes   http.Handler
	settings *settings.Live
	log      *slog.Logger

	mu    sync.Mutex
	pages *web.Dashboard
}

// Start listens at once if the admin has fixed the dashboard's port, so that a port which is taken stops the peer's start.
func (d *Dashboard) Start() error {
	if listen := d.settings.Started.Web.Listen; listen == "" || config.AnyPort(listen) {
		return nil
	}
	_, err := d.open()
	return err
}

func (d *Dashboard) open() (*web.Dashboard, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	wanted := &d.settings.Started.Web
	if wanted.Listen == "" {
		return nil, errors.New("this site has no dashboard; its admin can set listen under [web] in config.toml, and restart the peer")
	}
	if d.pages == nil {
		pages, err := web.Open(d.ctx, wanted.Listen, wanted.URL, d.log)
		if err != nil {
			return nil, fmt.Errorf("%w; free that port, or change web.listen in %s", err, d.settings.Dir.Config())
		}
		d.pages = pages
	}
	return d.pages, nil
}

// signIn returns a link that begins a session. The requests of that session reach the routes as the given caller.
func (d *Dashboard) signIn(caller service.Caller) (api.Link, error) {
	pages, err := d.open()
	if err != nil {
		return api.Link{}, service.Refuse(api.CodeNoDashboard, "%v", err)
	}
	who := identify(func() (service.Caller, error) { return caller, nil })
	return pages.SignIn(caller.User(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.routes.ServeHTTP(w, r.WithContext(withCaller(r.Context(), who)))
	})), nil
}
