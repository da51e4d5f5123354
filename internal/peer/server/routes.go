package server

import "net/http"

// routes are described in api/openapi.yaml. limited.go says which of them a task may use.
func (s *server) routes() map[string]handler {
	return map[string]handler{
		"GET /v1/peer":    reply(s.peer),
		"POST /v1/reload": reply(s.reload),
		"POST /v1/drain":  reply(s.drain),
		"POST /v1/resume": reply(s.resume),
		"POST /v1/revoke": reply(s.revoke),
		"POST /v1/leave":  reply(s.leave),
		"GET /v1/usage":   reply(s.usage),
		"GET /v1/sites":   reply(s.sites),

		"GET /v1/status":  reply(s.status),
		"GET /v1/health":  reply(s.health),
		"GET /v1/metrics": s.metrics,
		"GET /v1/history": reply(s.usageHistory),
		"POST /v1/signin": reply(s.signIn),
		"POST /v1/checks": reply(s.examine),

		"POST /v1/previews":          reply(s.preview),
		"POST /v1/jobs":              reply(s.submit),
		"GET /v1/jobs":               reply(s.jobs),
		"GET /v1/jobs/{id}":          reply(s.job),
		"GET /v1/jobs/{id}/details":  reply(s.details),
		"GET /v1/jobs/{id}/why":      reply(s.why),
		"GET /v1/jobs/{id}/wait":     reply(s.wait),
		"POST /v1/jobs/{id}/cancel":  reply(s.cancel),
		"POST /v1/jobs/{id}/release": reply(s.release),
		"POST /v1/jobs/{id}/retry":   reply(s.retry),
		"GET /v1/jobs/{id}/progress": reply(s.progress),
		"GET /v1/jobs/{id}/log":      s.log,

		"GET /v1/jobs/{id}/files":   reply(s.listFiles),
		"GET /v1/jobs/{id}/file":    s.readFile,
		"POST /v1/jobs/{id}/signal": reply(s.signal),
		"GET /v1/jobs/{id}/running": reply(s.awaitRunning),
		"POST /v1/jobs/{id}/stdin":  reply(s.feed),

		"PUT /v1/files/{cid}":                 reply(s.upload),
		"GET /v1/jobs/{id}/outputs":           s.outputs,
		"GET /v1/data":                        reply(s.listData),
		"GET /v1/data/{ref}":                  reply(s.data),
		"PUT /v1/data/{ref}":                  reply(s.putData),
		"DELETE /v1/data/{ref}":               reply(s.removeData),
		"GET /v1/data/{ref}/content":          s.content,
		"POST /v1/data/{ref}/pin":             reply(s.pinData),
		"PUT /v1/data/{ref}/shares/{with}":    reply(s.share),
		"DELETE /v1/data/{ref}/shares/{with}": reply(s.unshare),

		"/": unknownRoute,
	}
}

func unknownRoute(_ http.ResponseWriter, r *request) error {
	return refuse(http.StatusNotFound, "this peer has no %s %s; if Forage was upgraded, restart `forage serve`", r.Method, r.URL.Path)
}
