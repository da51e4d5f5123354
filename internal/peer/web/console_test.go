package web_test

import (
	"strings"
	"testing"

	"forage/api"
	"forage/internal/tests/e2e/peers"
	"forage/job"
	"forage/testnet"
)

func TestTheLendersConsole(t *testing.T) {
	t.Parallel()
	sites := peers.Up(t, testnet.Plan{Name: "home", Cores: 0}, testnet.Plan{Name: "lender", Cores: 2}).Sites
	home, lender, b := sites[0], sites[1], newBrowser(t)
	const hostile = "<img src=x>"
	first := submit(t, home, script(hostile, "exec sleep 600", 1))

	b.signIn(lender)
	b.visit("#/guests")
	b.sees("td", hostile)
	b.sees(".right", "forage web --allow admin")
	b.counts("[name=kill], main img", 0)
	b.eval(`import('./api.js').then(({ post }) => post('drain')).catch((error) => { window.refusal = error.status; })`)
	b.until("window.refusal === 403")

	b.signIn(lender, api.RightAdmin)
	b.visit("#/guests")
	confirm := func(button, reason string) {
		b.click("[name=" + button + "]")
		if reason != "" {
			b.fill("[name=reason]", reason)
		}
		b.click("[name=confirm]")
		b.until("!document.querySelector('dialog').open")
	}
	confirm("kill", "mining & more")
	if ended := await(t, home, first); ended.State != job.Failed || !strings.HasSuffix(ended.Reason, "lender: mining & more") {
		t.Errorf("the job is %s: %s", ended.State, ended.Reason)
	}

	submit(t, home, script("second", "exec sleep 600", 1))
	b.sees("td", "second")
	confirm("ban", "ask me first")
	b.sees("td", "ask me first")
	b.sees(".empty", "No other site has a task here")
	confirm("unban", "")
	b.sees("td", "second")
	confirm("drain", "new disks")
	b.sees(".notice", "draining it: new disks")
	confirm("resume", "")
	b.counts("[name=resume]", 0)

	if _, err := lender.Client.Unapprove(t.Context(), "home"); err != nil {
		t.Fatal(err)
	}
	b.visit("#/members")
	confirm("approve", "")
	b.sees(".badge", "approved")
}
