package web_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	browsers "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"forage/api"
	"forage/internal/tests/e2e"
	"forage/job"
	"forage/testnet"
)

func TestMain(m *testing.M) { e2e.Main(m) }

// proxyName is the one name that the browser can resolve, and leads to loopback.
const proxyName = "forage.test"

// browser is one tab of a real Chromium. Whatever it complains of fails the test.
type browser struct {
	testing.TB
	ctx context.Context
}

func newBrowser(tb testing.TB, more ...chromedp.ExecAllocatorOption) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(e2e.Need(tb, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP "+proxyName+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	tb.Cleanup(stop)
	return (&browser{tb, ctx}).newTab()
}

// newTab opens a tab that shares this one's storage, for as long as the test lasts.
func (b *browser) newTab() *browser {
	tb := b.TB
	ctx, closeTab := chromedp.NewContext(b.ctx)
	b = &browser{tb, ctx}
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

// front shows this tab, since a hidden one does not refresh.
func (b *browser) front() {
	if _, err := chromedp.Call(b.ctx, page.BringToFront, cdp.Empty{}); err != nil {
		b.Fatal(err)
	}
}

// offline cuts this tab off from the network, or connects it again.
func (b *browser) offline(cut bool) {
	conditions := network.EmulateNetworkConditionsByRuleParams{MatchedNetworkConditions: []*network.Conditions{}}
	if cut {
		conditions.MatchedNetworkConditions = []*network.Conditions{{DownloadThroughput: -1, UploadThroughput: -1, Offline: true}}
	}
	if _, err := chromedp.Call(b.ctx, network.EmulateNetworkConditionsByRule, conditions); err != nil {
		b.Fatal(err)
	}
}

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

// fill gives a field or a list a value, as a user would.
func (b *browser) fill(selector, value string) {
	b.Helper()
	b.sees(selector, "")
	b.eval(fmt.Sprintf(`((e) => { e.value = %s;
		['input', 'change'].forEach((n) => e.dispatchEvent(new Event(n, { bubbles: true }))); })
		(document.querySelector(%s))`, quoted(value), quoted(selector)))
}

// statusWith calls the API with the token of what a page had stored as its session, and returns the answer's status.
func (b *browser) statusWith(session string) string {
	b.Helper()
	b.eval(`(window.got = 0, fetch('v1/jobs', { headers: { Authorization: 'Bearer ' + (` + session + `).token } })
		.then((r) => { window.got = r.status; }))`)
	b.until("window.got")
	return b.eval("window.got")
}

// download clicks on something, and returns the file that the browser then saves under a name.
func (b *browser) download(selector, name string) []byte {
	b.Helper()
	folder := b.TempDir()
	saving := browsers.SetDownloadBehaviorParams{Behavior: browsers.SetDownloadBehaviorBehaviorAllow, DownloadPath: folder}
	if _, err := chromedp.CallBrowser(b.ctx, browsers.SetDownloadBehavior, saving); err != nil {
		b.Fatal(err)
	}
	b.click(selector)
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		// The browser takes the name with an empty file, a moment before it moves the whole one there.
		content, err := os.ReadFile(filepath.Join(folder, name))
		if err == nil && len(content) > 0 {
			return content
		} else if time.Since(start) > time.Minute {
			saved, _ := os.ReadDir(folder)
			b.Fatalf("the browser has saved %v, and not %s", saved, name)
		}
	}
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

func (b *browser) signIn(site *testnet.Site, rights ...api.Right) string {
	b.Helper()
	link, err := site.Client.SignInAllowing(b.ctx, rights...)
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

func await(tb testing.TB, site *testnet.Site, id job.ID) api.Job {
	tb.Helper()
	ended, err := site.Client.Wait(tb.Context(), id)
	if err != nil {
		tb.Fatal(err)
	}
	return ended
}

func pageOf(id job.ID) string { return "#/jobs/" + string(id) }

func fileName(parts ...string) string { return strings.Join(parts, "-") + ".png" }
