package web_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"forage/api"
	"forage/internal/tests/e2e"
	"forage/job"
	"forage/testnet"
)

func TestMain(m *testing.M) { e2e.Main(m) }

// browser is one tab of a real Chromium. Whatever it complains of fails the test.
type browser struct {
	testing.TB
	ctx context.Context
}

func newBrowser(tb testing.TB) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(e2e.Need(tb, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &browser{tb, ctx}
	b.resize(1280, 800)
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			// Messages from the network are refusals that the tests provoke. Breaches of the content policy have another source.
			if err == nil && message.Source != "network" {
				tb.Errorf("the browser says: %s (%s:%d)", message.Text, message.URL, message.Line+1)
			}
		}
	}()
	tb.Cleanup(func() {
		closeTab()
		stop()
		<-done
	})
	return b
}

// in is the same tab for a subtest.
func (b *browser) in(t *testing.T) *browser { return &browser{t, b.ctx} }

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.Fatal(err)
	}
}

func (b *browser) resize(width, height int64) { b.do(chromedp.EmulateViewport(width, height)) }

func (b *browser) prefer(scheme string) {
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.Fatal(err)
	}
}

func quoted(text string) string {
	literal, _ := json.Marshal(text)
	return string(literal)
}

func (b *browser) eval(expression string) string {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		b.Fatal(err)
	}
	return value
}

func (b *browser) until(condition string) {
	b.Helper()
	for start := time.Now(); b.eval("Boolean("+condition+")") != "true"; time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			b.Fatalf("never true: %s\nthe page says:\n%s", condition, b.eval("document.body.innerText"))
		}
	}
}

// sees waits for an element that holds a text.
func (b *browser) sees(selector, text string) {
	b.Helper()
	b.until(fmt.Sprintf("[...document.querySelectorAll(%s)].some((e) => e.checkVisibility() && e.textContent.includes(%s))",
		quoted(selector), quoted(text)))
}

func (b *browser) counts(selector string, want int) {
	b.Helper()
	b.until(fmt.Sprintf("document.querySelectorAll(%s).length === %d", quoted(selector), want))
}

func (b *browser) click(selector string) {
	b.Helper()
	b.sees(selector, "")
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b *browser) open(url string) {
	b.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

// visit goes to another page of the dashboard, and waits for the last one to go.
func (b *browser) visit(page string) {
	b.Helper()
	b.eval(`(document.querySelector('main').replaceChildren(), history.replaceState(null, '', '#/none'), location.hash = ` +
		quoted(page) + `)`)
	b.sees("main > *", "")
}

func (b *browser) signIn(site *testnet.Site) string {
	b.Helper()
	link, err := site.Client.SignIn(b.ctx)
	if err != nil {
		b.Fatal(err)
	}
	b.open(link.URL)
	b.sees("#site", site.Name)
	return link.URL
}

// script is a job that runs a line of shell as so many tasks, at the sites given or at any.
func script(name, line string, tasks int, sites ...string) api.Submission {
	spec := job.Spec{Name: name, Command: []string{"sh", "-c", line}, Sites: sites}
	if tasks > 1 {
		spec.Array = job.Array{{First: 1, Last: tasks, Step: 1}}
	}
	return api.Submission{Spec: spec}
}

func submit(tb testing.TB, site *testnet.Site, submission api.Submission) job.ID {
	tb.Helper()
	receipt, err := site.Client.Submit(tb.Context(), &submission)
	if err != nil {
		tb.Fatal(err)
	}
	return receipt.ID
}

func pageOf(id job.ID) string { return "#/jobs/" + string(id) }

func fileName(parts ...string) string { return strings.Join(parts, "-") + ".png" }
