package config

import (
	"net/url"
	"strings"

	"forage/internal/site/tomlfile"
)

// Web is the dashboard and the metrics.
type Web struct {
	Listen        string `toml:"listen"`
	URL           string `toml:"url"`
	MetricsListen string `toml:"metrics_listen"`
}

const webTemplate = `# The dashboard, which "forage web" signs a user in to, and Prometheus's metrics.
[web]
# Where the dashboard listens. With port 0 it takes a free port when a user first asks for it. With ""
# there is no dashboard. It speaks plain HTTP, so to reach it from other machines, put it behind a
# proxy that adds TLS.
listen = {{text .Web.Listen}}
# The address of that proxy, which browsers open, like "https://forage.example.org".
url = {{text .Web.URL}}
# Where anyone may read /metrics and /health, like "127.0.0.1:9477". Those pages name sites, but no
# user or job. With "" they are served only on the site's socket.
metrics_listen = {{text .Web.MetricsListen}}

`

func defaultWeb() Web { return Web{Listen: "127.0.0.1:0"} }

func (w *Web) validate(rules *tomlfile.Rules) {
	needAddress(rules, "web.listen", w.Listen)
	needAddress(rules, "web.metrics_listen", w.MetricsListen)
	if w.URL != "" {
		public, err := url.Parse(w.URL)
		browsable := err == nil && (public.Scheme == "http" || public.Scheme == "https") &&
			public.Hostname() != "" && !strings.ContainsAny(w.URL, "?#@")
		rules.Need(browsable, "web.url", `must be an address for a browser, like "https://forage.example.org"`)
		rules.Need(w.Listen != "" && !AnyPort(w.Listen), "web.listen", "must have a fixed port, so that the proxy at web.url finds it")
	}
	rules.Need(!AnyPort(w.MetricsListen), "web.metrics_listen", "must have a fixed port, so that Prometheus finds it")
	rules.Need(w.MetricsListen == "" || w.MetricsListen != w.Listen, "web.metrics_listen",
		"must have another port than the dashboard")
}
