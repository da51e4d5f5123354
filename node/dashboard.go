package node

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"forage/api"
	"forage/internal/peer/web"
	"forage/internal/site/config"
)

// dashboard holds no port until someone asks for it, unless the admin has fixed one.
type dashboard struct {
	ctx  context.Context
	node *node
	api  http.Handler

	mu    sync.Mutex
	pages *web.Dashboard
}

func (d *dashboard) start(ctx context.Context, n *node, api http.Handler) (err error) {
	d.ctx, d.node, d.api = ctx, n, api
	if listen := n.config.Web.Listen; listen != "" && !config.AnyPort(listen) {
		_, err = d.open()
	}
	return err
}

func (d *dashboard) open() (_ *web.Dashboard, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	settings := &d.node.config.Web
	if settings.Listen == "" {
		return nil, errors.New("this site has no dashboard; its admin can set listen under [web] in config.toml, and restart the peer")
	}
	if d.pages == nil {
		if d.pages, err = web.Open(d.ctx, settings.Listen, settings.URL, d.node.log); err != nil {
			return nil, fmt.Errorf("%w; free that port, or change web.listen in %s", err, d.node.dir.Config())
		}
	}
	return d.pages, nil
}

func (d *dashboard) signIn(user string, as func(http.Handler) http.Handler) (api.Link, error) {
	pages, err := d.open()
	if err != nil {
		return api.Link{}, err
	}
	return pages.SignIn(user, as(d.api)), nil
}
