package web_test

import (
	"fmt"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"forage/api"
	"forage/internal/tests/e2e"
	"forage/internal/tests/e2e/peers"
	"forage/job"
	"forage/testnet"
)

const markup = `<img src=x onerror="document.title='run'"><script>document.title='run'</script>`

// stage is a home without cores, a lender, and a browser that is signed in at the home.
type stage struct {
	*browser
	home, lender *testnet.Site
	link         string
}

func (s *stage) await(id job.ID) api.Job {
	s.Helper()
	return await(s, s.home, id)
}

func TestDashboard(t *testing.T) {
	b := newBrowser(t)
	net := peers.Up(t, testnet.Plan{Name: "home"}, testnet.Plan{Name: "lender", Cores: 2})
	link := b.signIn(net.Sites[0])
	for _, part := range []struct {
		name string
		test func(*stage)
	}{
		{"flows", (*stage).flows},
		{"output", (*stage).output},
		{"retry", (*stage).retry},
		{"list", (*stage).list},
		{"cancel", (*stage).cancel},
		{"refusals", (*stage).refusals},
		{"reasons", (*stage).reasons},
		{"selection", (*stage).selection},
		{"words", (*stage).words},
		{"steps", (*stage).steps},
		{"edges", (*stage).edges},
		{"branches", (*stage).branches},
		{"usage", (*stage).usage},
		{"layout", (*stage).layout},
		{"crowd", (*stage).crowd},
		{"sessions", (*stage).sessions},
		{"users", (*stage).users},
	} {
		t.Run(part.name, func(t *testing.T) { part.test(&stage{b.in(t), net.Sites[0], net.Sites[1], link}) })
	}
}

func (s *stage) flows() {
	s.counts(".map .site", 2)
	id := submit(s, s.home, script("crowd", "exec sleep 600", 5))
	s.sees(`.flow[data-role=borrowed] text`, "2")
	s.sees(".site", "2/2")
	s.sees(".tile[data-role=waiting] strong", "3")

	s.click(".latest a")
	s.sees("tr", "queued")
	s.counts("button.attempt", 2)
	s.click("[name=cancel]")
	s.click("[name=confirm]")
	s.sees("h1", "cancelled")
	s.sees(".attempt rect[data-role=cancelled]", "")
	s.explainsItsBars()
	if j, err := s.home.Client.Job(s.ctx, id); err != nil || j.State != job.Cancelled {
		s.Errorf("the job is %s: %v", j.State, err)
	}
	s.visit("#/")
	s.sees(".site", "0/2")
	s.counts(".flow", 0)
}

func (s *stage) output() {
	line := `trap 'go=1' USR1; echo "$0"; echo aside >&2; pwd; until [ $go ]; do sleep 0.05; done; ` +
		`printf '\033[31mgr\303\274n\033[0m\n'; exec sleep 600`
	submission := script(markup, line, 1)
	submission.Command = append(submission.Command, markup)
	id := submit(s, s.home, submission)
	defer func() { _, _ = s.home.Client.Cancel(s.ctx, id) }()
	s.visit(pageOf(id))
	s.sees("h1", markup)
	s.sees(".output", markup+"\n/")
	s.sees(".events", "sent to lender")
	s.sees(".events", "running at lender")
	if _, err := s.home.Client.Signal(s.ctx, id, 0, "USR1"); err != nil {
		s.Fatal(err)
	}
	s.sees(".output", "\ngrün\n")
	s.click("[name=stderr]")
	s.sees(".output", "aside")
	for _, page := range []string{pageOf(id), "#/", "#/jobs"} {
		s.visit(page)
		s.sees("main", markup)
		s.counts("main img, main script", 0)
	}
}

func (s *stage) retry() {
	id := submit(s, s.home, script("shaky", `echo "task {task}, attempt $FORAGE_ATTEMPT"; [ {task}$FORAGE_ATTEMPT != 451 ]`, 45))
	s.visit(pageOf(id))
	s.sees("h1", "failed")
	s.visit(pageOf(id)) // it now opens at the failure
	s.sees(".output", "task 45, attempt 1")
	s.click("[name=earlier]")
	s.counts("button.attempt", 40)
	s.click("button.attempt:nth-child(2)")
	s.sees(".output", "task 2, attempt 1")
	s.click("[name=later]")
	s.counts("button.attempt", 5)
	s.click("button.attempt:last-child")
	s.sees(".output", "task 45, attempt 1")
	s.click("[name=retry]")
	s.sees("h1", "succeeded")
	s.sees(".output", "task 45, attempt 2")

	s.visit(pageOf("nosuchjob0"))
	s.sees(".notice", `has no job "nosuchjob0"`)
}

func (s *stage) list() {
	for i := range 60 {
		submit(s, s.home, script(fmt.Sprintf("batch-%02d", i), fmt.Sprintf("[ %d != 7 ]", i), 1))
	}
	s.visit("#/jobs")
	s.do(chromedp.SendKeys(chromedp.CSS("[name=search]"), "batch-"))
	s.counts("tbody tr", 50)
	s.sees("tbody tr:first-child", "batch-59")
	s.click("[name=older]")
	s.counts("tbody tr", 10)
	s.sees("tbody tr:first-child", "batch-09")
	s.do(chromedp.Reload())
	s.sees("tbody tr:first-child", "batch-09")
	s.click("[name=newer]")
	s.counts("tbody tr", 50)
	s.do(chromedp.SendKeys(chromedp.CSS("[name=state]"), "f"))
	s.counts("tbody tr", 1)
	s.sees("tbody tr", "batch-07")

	id := submit(s, s.home, script("Übung", "[ {task} != 2 ]", 3))
	number := s.await(id).Number
	s.resize(360, 800)
	defer s.resize(1280, 800)
	for _, search := range []string{"üBUNG", fmt.Sprint(number)} {
		s.visit("#/jobs?search=" + url.QueryEscape(search))
		s.sees("tbody tr code", fmt.Sprintf("%d · %s", number, id))
		s.sees("tbody tr", "2 / 3 1 failed")
	}
	s.explainsItsBars()
}

// diamond is a workflow whose two middle steps run a line of shell each.
func diamond(left, right string) api.Submission {
	steps := []api.Submission{
		script("split", "true", 1), script("search-a", left, 1),
		script("search-b", right, 1), script("merge", "true", 1),
	}
	for i := range steps {
		steps[i].ID = job.NewID()
	}
	steps[1].After, steps[2].After = []job.ID{steps[0].ID}, []job.ID{steps[0].ID}
	steps[3].After = []job.ID{steps[1].ID, steps[2].ID}
	return api.Submission{Spec: job.Spec{Name: "pipeline"}, Steps: steps}
}

func (s *stage) steps() {
	s.visit(pageOf(submit(s, s.home, diamond("true", "echo broken; exit 3"))))
	s.sees(".step[data-role=succeeded]", "search-a")
	s.sees(".step[data-role=cancelled]", "merge")
	s.counts(".steps .link", 4)
	s.click(".step[data-role=failed]")
	s.sees(".output", "broken")
}

func (s *stage) usage() {
	s.await(submit(s, s.home, script("brief", "sleep 0.1", 1)))
	s.eval("performance.clearResourceTimings()")
	s.click(`nav a[href="#/usage"]`)
	s.sees("tbody tr", "lender")
	tallest := `Math.max(...[...document.querySelectorAll('.chart rect[data-role=%s]')].map((r) => r.height.baseVal.value))`
	s.until(fmt.Sprintf(tallest+" > 20 && "+tallest+" === 0", "borrowed", "lent"))
	// The range begins where that of `forage usage --since 24h` does.
	s.until(`performance.getEntriesByType('resource').some((r) => r.name.includes('v1/usage')
		&& Math.abs(Date.now() / 1000 - new URL(r.name).searchParams.get('since') - 24 * 3600) < 60)`)
	s.counts(".chart rect[data-role=borrowed]", 25)
	s.click(`a[href*="range=month"]`)
	s.counts(".chart rect[data-role=borrowed]", 31)
}

func (s *stage) layout() {
	id := submit(s, s.home, script(strings.Repeat("long", 50), "echo "+strings.Repeat("wide", 200)+" | tee /dev/stderr; exit 1", 3))
	s.await(id)
	defer s.resize(1280, 800)
	for _, width := range []int64{360, 800, 1280} {
		s.resize(width, 800)
		for page, drawn := range map[string]string{
			"#/": ".map", "#/jobs": "table", pageOf(id): ".page:has(.failures):has(.use) .tasks td", "#/usage": "table",
		} {
			s.visit(page)
			s.sees(drawn, "")
			if over := s.eval("document.documentElement.scrollWidth - innerWidth"); over != "0" {
				s.Errorf("at %d pixels, %s is %s too wide", width, page, over)
			}
		}
	}
	background := func(scheme string) string {
		s.prefer(scheme)
		return s.eval("getComputedStyle(document.body).backgroundColor")
	}
	if background("dark") == background("light") {
		s.Error("dark is as light")
	}
	foreign := s.eval(`performance.getEntriesByType('resource').map((r) => r.name)
		.filter((url) => !url.startsWith(location.origin))`)
	if foreign != "" {
		s.Errorf("loaded from elsewhere: %s", foreign)
	}
}

// crowd draws more sites than a test can start. Only the last has a flow.
func (s *stage) crowd() {
	s.eval(`import('./map.js').then(({ drawMap }) => {
		const sites = Array.from({ length: 60 },
			(_, i) => ({ id: 's' + i, name: 'site' + i, self: i === 0, online: true, cores: 100 - i, free_cores: 1 }));
		const status = { flows: [{ id: 's59', lent_tasks: 1, borrowed_tasks: 0 }] };
		window.maps = [300, 560, 800].map((width) => {
			const map = drawMap(sites, status, status, width);
			const rings = [...map.querySelectorAll('.site')]
				.map((g) => [g.transform.baseVal[0].matrix, g.querySelector('circle').r.baseVal.value]);
			const touch = rings.some(([a, r], i) => rings.slice(0, i).some(([b, q]) => Math.hypot(a.e - b.e, a.f - b.f) < r + q + 6));
			return [rings.length, touch, map.textContent.includes('site59'), map.lastChild.textContent];
		}).join('; ');
	})`)
	s.until("window.maps")
	const want = "7,false,true,and 53 more sites; 13,false,true,and 47 more sites; 13,false,true,and 47 more sites"
	if got := s.eval("maps"); got != want {
		s.Errorf("rings, whether they touch, whether the busy site shows, and the note:\n got %s\nwant %s", got, want)
	}
}

func (s *stage) sessions() {
	token := s.eval("localStorage.getItem('forage-session')")
	s.click("#sign-out")
	s.sees(".sign-in", "You have signed out")
	s.open(s.link)
	s.sees(".sign-in", "has been used")
	s.eval("localStorage.setItem('forage-session', " + quoted(token) + ")")
	s.visit("#/jobs")
	s.sees(".sign-in", "not signed in")

	// Two peers on one machine each find a port.
	s.signIn(s.lender)
	s.sees("tbody tr", "submits only")
}

func (s *stage) users() {
	e2e.NeedRoot(s, "a second user")
	asUser := func(args ...string) string {
		words := append([]string{"--reuid=daemon", "--regid=daemon", "--clear-groups", e2e.Binary(s), "--dir", s.home.Dir}, args...)
		output, err := exec.Command(e2e.Need(s, "setpriv"), words...).Output()
		if err != nil {
			s.Fatal(err)
		}
		return strings.TrimSpace(string(output))
	}
	asUser("submit", "--name", "daemons", "--", "sleep", "600")
	roots := submit(s, s.home, script("roots", "echo for root alone; exec sleep 600", 1))
	s.signIn(s.home)
	old := s.newTab()
	old.open(strings.Split(s.link, "#")[0] + pageOf(roots))
	old.sees(".output", "for root alone")
	rootsSession := s.eval("localStorage.getItem('forage-session')")
	s.open(asUser("web"))
	s.sees("#user", "daemon")
	old.front()
	old.sees("#user", "daemon")
	old.sees(".notice", "belongs to another user")
	if text := old.eval("document.body.textContent"); strings.Contains(text, "for root alone") {
		s.Errorf("the first user's tab still says: %s", text)
	}
	if status := old.statusWith(rootsSession); status != "401" {
		s.Errorf("the first user's session gets %s", status)
	}
	s.front()
	s.visit("#/usage?by=user")
	s.sees("h1", "of the site")
	s.sees("h2", "Your part")
	s.sees(".empty", "None of your tasks has ended")
	s.visit("#/jobs")
	s.sees("tbody tr", "daemons")
	s.counts("tbody tr", 1)
	s.visit(pageOf(roots))
	s.sees(".notice", "belongs to another user")
	s.eval(`import('./api.js').then((api) => api.post('jobs/` + string(roots) + `/cancel'))
		.catch((error) => { window.refused = error.status; })`)
	s.until("window.refused === 403")
}
