package web_test

import (
	"fmt"
	"regexp"

	"github.com/chromedp/chromedp"

	"forage/api"
	"forage/job"
)

// These are further parts of TestDashboard, about the page of one job.

func (s *stage) stateOf(id job.ID) job.State {
	s.Helper()
	j, err := s.home.Client.Job(s.ctx, id)
	if err != nil {
		s.Fatal(err)
	}
	return j.State
}

// idle submits a job that lasts until the end of this part of the test.
func (s *stage) idle(submission api.Submission) job.ID {
	id := submit(s, s.home, submission)
	s.Cleanup(func() { _, _ = s.home.Client.Cancel(s.ctx, id) })
	return id
}

func (s *stage) explainsItsBars() {
	s.Helper()
	s.until(`[...document.querySelectorAll('.attempt rect, td .bar rect')].filter((part) => !part.closest('.tasks, .use'))
		.every((part) => part.closest('.card').querySelector('.legend [data-role=' + part.dataset.role + ']'))`)
}

func (s *stage) cancel() {
	shown := s.idle(script("shown", "exec sleep 600", 1))
	s.visit("#/jobs/last")
	s.sees("h1", "shown")
	newer := s.idle(script("newer", "exec sleep 600", 2))
	s.sees("h1", "running")

	// The second click of a double click does nothing, even if it lands on the answer.
	s.click("[name=cancel]")
	s.sees("dialog", "“shown”")
	s.eval(`(window.posts = 0, window.realFetch ??= fetch,
		window.fetch = (url, options) => (posts += options.method === 'POST', realFetch(url, options)))`)
	var x, y float64
	middle := `((r) => (r.x + r.width / 2) + ' ' + (r.y + r.height / 2))
		(document.querySelector('[name=confirm]').getBoundingClientRect())`
	if _, err := fmt.Sscan(s.eval(middle), &x, &y); err != nil {
		s.Fatal(err)
	}
	s.do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
	if got := s.eval("[posts, document.querySelector('dialog').open]"); got != "0,true" {
		s.Errorf("the number of requests, and whether the question is still open: %s", got)
	}
	s.click("[name=confirm]")
	s.sees("h1", "cancelled")
	if s.stateOf(shown) != job.Cancelled || s.stateOf(newer).Ended() {
		s.Errorf("the job that was shown is %s, and the newer one is %s", s.stateOf(shown), s.stateOf(newer))
	}

	s.visit(pageOf(newer) + "?task=2")
	s.click("[name=cancel-task]")
	s.sees("dialog", "task 2 of")
	s.click("[name=confirm]")
	s.sees(".counts", "1 cancelled")
	s.sees(".counts", "1 running")
	s.click("[name=retry-task]")
	s.sees(".counts", "2 running")
}

func (s *stage) refusals() {
	id := s.idle(script("refused", "exec sleep 600", 2))
	s.visit(pageOf(id) + "?task=9")
	s.sees(".notice", "has no task 9")
	s.fill("[name=task]", "2")
	s.sees("h2", "of task 2")
	s.counts(".notice", 0)

	s.sees(".counts", "2 running")
	s.offline(true)
	s.click("[name=cancel]")
	s.click("[name=confirm]")
	s.sees("main .notice", "got no answer")
	s.sees("#notices", "does not answer")
	s.offline(false)
	s.counts("#notices .notice", 0)
	if _, err := s.home.Client.Cancel(s.ctx, id); err != nil {
		s.Fatal(err)
	}
	s.sees("h1", "cancelled")
	s.counts(".notice", 0)
}

func (s *stage) reasons() {
	limited := script("limited", "exec sleep 600", 3)
	limited.AtOnce = 1
	first := s.idle(limited)
	s.visit(pageOf(first))
	s.sees("dd", "at once")
	s.click("[name=hold]")
	s.sees("h1", "held")
	s.click("[name=release]")
	s.sees("[name=hold]", "")

	workflow := diamond("true", "true")
	workflow.Steps[0].Cores = 2
	s.visit(pageOf(s.idle(workflow)))
	s.sees("dt", "Reason")
	s.click(".step")
	s.sees(".outlook", "among its owner’s waiting jobs")
}

func (s *stage) selection() {
	line := `trap 'echo more; printf "1%%\r2%%"' USR1; trap 'echo why >&2; exit 1' USR2; echo chosen; while :; do sleep 0.05; done`
	id := s.idle(script("live", line, 1))
	signal := func(name string) {
		if _, err := s.home.Client.Signal(s.ctx, id, 0, name); err != nil {
			s.Fatal(err)
		}
	}
	s.visit(pageOf(id))
	s.sees(".output", "chosen")
	s.eval(`((text) => getSelection().setBaseAndExtent(text, 0, text, 6))(document.querySelector('.output').firstChild)`)
	signal("USR1")
	s.sees(".output", "more\n2%")
	if got := s.eval("getSelection()"); got != "chosen" {
		s.Errorf("the selection is now %q", got)
	}
	signal("USR2")
	s.await(id)
	s.visit(pageOf(id))
	s.sees(".output", "why")
	s.click("[name=stdout]")
	s.sees(".output", "chosen")
	s.do(chromedp.Reload())
	s.sees(".output", "chosen")
}

func (s *stage) words() {
	submission := script("logged", "exec sleep 600", 3)
	submission.Stdout = "slurm-{job-number}_{task}.out"
	id := s.idle(submission)
	j, err := s.home.Client.Job(s.ctx, id)
	if err != nil {
		s.Fatal(err)
	}
	jargon := regexp.MustCompile(`(?i:ticket|\bbound\b|\bshape)|\{[a-z-]+\}|undefined|NaN`)
	for page, drawn := range map[string][2]string{
		pageOf(id): {".page:has(.events li + li):has(.tasks td) dd", fmt.Sprintf("slurm-%d_*.out", j.Number)},
		"#/":       {".flow", ""}, "#/jobs": {"td", "logged"}, "#/usage": {"td", "lender"},
	} {
		s.visit(page)
		s.sees(drawn[0], drawn[1])
		text := s.eval("document.body.textContent + [...document.querySelectorAll('[title]')].map((e) => e.title)")
		if found := jargon.FindString(text); found != "" {
			s.Errorf("%s says %q", page, found)
		}
	}
}

// edges draws workflows whose edges skip columns, and follows each edge to see whether it enters a step.
func (s *stage) edges() {
	s.eval(`import('./steps.js').then(({ drawSteps }) => {
		const step = (id, ...after) => ({ id, name: id, after, state: 'waiting', tasks: { total: 1 } });
		const chain = Array.from({ length: 40 }, (_, i) => step('s' + i, 's' + (i - 1)));
		window.drawn = [
			[step('a'), step('b', 'a'), step('c', 'a', 'b')],
			[step('a'), step('x'), step('b', 'a'), step('y', 'a'), step('c', 'b'), step('d', 'x', 'c', 'y', 'a')],
			[...chain, step('all', ...chain.map(({ id }) => id))],
		].map((steps) => {
			const page = document.querySelector('main').appendChild(document.createElement('div'));
			page.append(...drawSteps(steps).filter(Boolean));
			const boxes = [...page.querySelectorAll('rect')].map((box) => box.getBBox());
			const inside = ({ x, y }) => boxes.some((b) => x > b.x + 1 && x < b.x + b.width - 1 && y > b.y - 2 && y < b.y + b.height + 2);
			const behind = [...page.querySelectorAll('.link')].filter((edge) =>
				Array.from({ length: 21 }, (_, i) => edge.getPointAtLength(edge.getTotalLength() * i / 20)).some(inside));
			return [boxes.length, behind.length, page.querySelector('p')?.textContent.slice(0, 24)];
		}).join('; ');
	})`)
	s.until("window.drawn")
	if got, want := s.eval("drawn"), "3,0,; 6,0,; 41,0,Not drawn: 9 long arrows"; got != want {
		s.Errorf("steps, edges behind steps, and the note:\n got %s\nwant %s", got, want)
	}
}

func (s *stage) branches() {
	s.visit(pageOf(s.idle(diamond("exec sleep 600", `echo "not yet" >&2; [ $FORAGE_ATTEMPT = 2 ]`))))
	s.sees(".failures", "step search-b")
	s.sees(".failures", "not yet")
	s.sees(".step[data-role=running]", "search-a")
	s.click("[name=retry]")
	s.sees(".step[data-role=succeeded]", "search-b")
	s.sees(".step[data-role=running]", "search-a")
	s.counts(".failures", 0)
}
