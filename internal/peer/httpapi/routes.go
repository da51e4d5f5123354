package httpapi

import (
	"net/http"

	"forage/api"
	"forage/internal/peer/service"
)

// route is one line of the API. Tests hold api/openapi.yaml to the table of them.
type route struct {
	pattern string
	// access is the lowest level of caller that may use the route. It is checked before the request is even read.
	// The service checks it again, for the sake of other front ends, and decides which jobs and files the caller gets at.
	access     service.Access
	handle     handler
	parameters parameters
}

func (h *handlers) routes() []route {
	const anyTask, homeTask, user, admin = service.AnyTask, service.HomeTask, service.User, service.Admin
	return []route{
		{"GET /v1/peer", anyTask, reply(h.peer), nil},
		{"GET /v1/sites", anyTask, reply(h.sites), parameters{"where": text}},
		{"GET /v1/usage", user, reply(h.usage), parameters{"by": text, "since": number, "until": number}},
		{"GET /v1/history", user, reply(h.history), parameters{"since": number, "until": number}},
		{"GET /v1/nodes", user, reply(h.nodes), nil},
		{"GET /v1/status", user, reply(h.status), nil},
		{"GET /v1/health", user, reply(h.health), nil},
		{"GET /v1/metrics", user, h.scrape, nil},
		{"POST /v1/signin", user, reply(h.signIn), parameters{"allow": text}},

		{"POST /v1/checks", admin, reply(h.examine), nil},
		{"GET /v1/machines", admin, reply(h.machines), nil},
		{"POST /v1/nodes/detect", admin, reply(h.detectNodes), nil},
		{"POST /v1/reload", admin, reply(h.reload), nil},
		{"POST /v1/drain", admin, reply(h.drain), parameters{"all": onOff, "evict": onOff, "reason": text}},
		{"GET /v1/guests", admin, reply(h.guests), nil},
		{"POST /v1/guests/kill", admin, reply(h.killGuest), parameters{"id": text, "reason": text}},
		{"GET /v1/bans", admin, reply(h.bans), nil},
		{"POST /v1/bans", admin, reply(h.ban), parameters{"who": text, "reason": text}},
		{"POST /v1/bans/lift", admin, reply(h.unban), parameters{"who": text}},
		{"GET /v1/budgets", admin, reply(h.budgets), nil},
		{"POST /v1/resume", admin, reply(h.resume), nil},
		{"GET /v1/members", user, reply(h.members), parameters{"all": onOff}},
		{"POST /v1/members/approve", admin, reply(h.approve), parameters{"site": text}},
		{"POST /v1/members/unapprove", admin, reply(h.unapprove), parameters{"site": text}},
		{"POST /v1/key", admin, reply(h.rotateKey), parameters{"workers": onOff}},
		{"GET /v1/charter", user, reply(h.charter), nil},
		{"POST /v1/charter", admin, reply(h.amend), nil},
		{"POST /v1/revoke", admin, reply(h.revoke), parameters{"site": text, "keep": text, "keep_all": onOff, "keep_none": onOff}},
		{"POST /v1/leave", admin, reply(h.leave), parameters{"keep": text, "keep_all": onOff, "keep_none": onOff}},

		{"POST /v1/reservations", user, reply(h.reserve), nil},
		{"GET /v1/reservations", user, reply(h.listReservations), parameters{"all": onOff, "here": onOff}},
		{"POST /v1/reservations/{reservation}/cancel", user, reply(h.cancelReservation), nil},

		{"POST /v1/previews", anyTask, reply(h.preview), nil},
		{"POST /v1/jobs", anyTask, reply(h.submit), nil},
		{
			"GET /v1/jobs", homeTask, reply(h.listJobs),
			parameters{"owner": text, "search": text, "state": text, "before": text, "limit": number},
		},
		{
			"GET /v1/ledger", anyTask, reply(h.ledger),
			parameters{"job": text, "owner": text, "name": text, "ended_since": number, "after": text},
		},
		{"GET /v1/jobs/{id}", anyTask, reply(h.job), nil},
		{"GET /v1/jobs/{id}/details", anyTask, reply(h.details), parameters{"task": number, "from": number, "brief": onOff}},
		{"GET /v1/jobs/{id}/why", anyTask, reply(h.why), nil},
		{"GET /v1/jobs/{id}/wait", anyTask, reply(h.wait), nil},
		{"GET /v1/jobs/{id}/progress", anyTask, reply(h.progress), nil},
		{"GET /v1/jobs/{id}/failures", anyTask, reply(h.failures), nil},
		{"GET /v1/jobs/{id}/stats", anyTask, reply(h.stats), nil},
		{
			"GET /v1/jobs/{id}/tasks", anyTask, reply(h.listTasks),
			parameters{"state": text, "site": text, "failure": number, "sort": text, "descending": onOff, "after": text, "limit": number},
		},
		{"POST /v1/jobs/{id}/cancel", anyTask, reply(h.cancel), parameters{"discard": onOff}},
		{"POST /v1/jobs/{id}/tasks/cancel", anyTask, reply(h.cancelTasks), parameters{"tasks": text, "discard": onOff}},
		{"POST /v1/jobs/{id}/requeue", anyTask, reply(h.requeue), parameters{"task": number}},
		{"POST /v1/jobs/{id}/retry", anyTask, reply(h.retry), nil},
		{"POST /v1/jobs/{id}/repair", anyTask, reply(h.repair), nil},
		{"POST /v1/jobs/{id}/update", homeTask, reply(h.update), nil},
		{"POST /v1/jobs/{id}/hold", homeTask, reply(h.hold), nil},
		{"POST /v1/jobs/{id}/release", homeTask, reply(h.release), nil},

		{
			"GET /v1/jobs/{id}/log", anyTask, h.taskLog,
			parameters{"task": number, "attempt": number, "stream": text, "offset": number, "follow": onOff},
		},
		{
			"GET /v1/jobs/{id}/outputs", anyTask, h.outputs,
			parameters{"task": number, "attempt": number, "offset": number, "damaged": onOff},
		},
		{"GET /v1/jobs/{id}/outputs/files", homeTask, reply(h.listOutputs), parameters{"task": number, "attempt": number}},
		{"GET /v1/jobs/{id}/outputs/file", homeTask, h.outputFile, parameters{"task": number, "attempt": number, "number": number}},
		{"GET /v1/jobs/{id}/outputs/zip", homeTask, h.outputsZip, parameters{"task": number, "attempt": number}},
		{"GET /v1/jobs/{id}/bundle", anyTask, reply(h.bundle), parameters{"from": number}},
		{"POST /v1/jobs/{id}/fetched", anyTask, reply(h.markFetched), nil},
		{"GET /v1/jobs/{id}/running", anyTask, reply(h.awaitRunning), parameters{"task": number, "after": number}},
		{
			"POST /v1/jobs/{id}/stdin", anyTask, reply(h.feed),
			parameters{"task": number, "attempt": number, "offset": number, "end": onOff},
		},
		{"GET /v1/jobs/{id}/files", homeTask, reply(h.listFiles), parameters{"task": number, "path": text}},
		{"GET /v1/jobs/{id}/file", homeTask, h.readFile, parameters{"task": number, "path": text}},
		{"POST /v1/jobs/{id}/stream", homeTask, h.stream, parameters{"task": number}},
		{"POST /v1/jobs/{id}/signal", homeTask, reply(h.signal), parameters{"task": number, "signal": text, "to": text}},

		{"PUT /v1/files/{cid}", anyTask, reply(h.upload), nil},
		{"GET /v1/data", homeTask, reply(h.listData), parameters{"all": onOff}},
		{"GET /v1/data/{ref}", anyTask, reply(h.data), parameters{"replicas": onOff}},
		{"GET /v1/data/{ref}/content", anyTask, h.content, parameters{"offset": number, "damaged": onOff}},
		{"PUT /v1/data/{ref}", anyTask, reply(h.putData), parameters{"name": text, "size": number}},
		{"DELETE /v1/data/{ref}", homeTask, reply(h.removeData), parameters{"owner": text}},
		{"POST /v1/data/{ref}/pin", homeTask, reply(h.pinData), parameters{"name": text}},
		{"PUT /v1/data/{ref}/shares/{with}", homeTask, reply(h.share), nil},
		{"DELETE /v1/data/{ref}/shares/{with}", homeTask, reply(h.unshare), nil},

		{"GET /v1/own-task", anyTask, reply(h.ownTask), nil},
		{"GET /v1/secrets", anyTask, reply(h.secrets), nil},

		{"GET /v1/mounts", anyTask, reply(h.listMounts), nil},
		{"POST /v1/mounts", user, reply(h.addMount), parameters{"path": text, "writable": onOff, "site": text}},
		{"DELETE /v1/mounts", user, reply(h.removeMount), parameters{"path": text}},

		{"/", homeTask, unknownRoute, nil},
	}
}

func unknownRoute(_ http.ResponseWriter, r *request) error {
	return service.Refuse(api.CodeNoSuchRoute,
		"this peer has no %s %s; if Forage was upgraded, restart `forage serve`", r.Method, r.URL.Path)
}
