package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"forage/internal/net/mesh/meshtest"
	"forage/internal/tests/e2e"
	"forage/internal/tests/e2e/peers"
	"forage/testnet"
)

// behindRelay starts a home and a lender that accept no connections, and the site through which they reach each other.
func behindRelay(tb testing.TB) (home *testnet.Site) {
	net := peers.Up(tb,
		testnet.Plan{Name: "relay"}, testnet.Plan{Name: "home", NoListen: true}, testnet.Plan{Name: "lender", Cores: 2, NoListen: true})
	return net.Sites[1]
}

// startAt starts a command at a site, which lasts as long as the test at most. It returns the first line that the command prints.
func startAt(tb testing.TB, site *testnet.Site, env []string, args ...string) string {
	command := exec.CommandContext(tb.Context(), e2e.Binary(tb), append([]string{"--dir", site.Dir}, args...)...)
	command.Env, command.Stderr = append(os.Environ(), env...), tb.Output()
	output, err := command.StdoutPipe()
	meshtest.Must(tb, err)
	meshtest.Must(tb, command.Start())
	tb.Cleanup(func() { _ = command.Wait() })
	line, err := bufio.NewReader(output).ReadString('\n')
	meshtest.Must(tb, err)
	return strings.TrimSpace(line)
}

// The lender cannot see the environment, so it travels with the job.
func TestANotebookInAGuestOpensInABrowserThroughARelay(t *testing.T) {
	t.Parallel()
	e2e.Slow(t)
	e2e.NeedWorld(t, "jupyter")
	chromium := e2e.Need(t, "chromium")
	needNamespaces(t)
	home := behindRelay(t)
	prefix := filepath.Join(e2e.Worlds, "jupyter")
	active := []string{"CONDA_PREFIX=" + prefix, "PATH=" + prefix + "/bin:" + os.Getenv("PATH")}
	id := startAt(t, home, active, "submit", "--memory", "2G", "--",
		"jupyter", "lab", "--no-browser", "--port=8888", "--IdentityProvider.token=secret",
		"--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate", "--LabApp.extension_manager=readonly")
	address := startAt(t, home, nil, "forward", id, "0:8888")

	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.NoSandbox,
		chromedp.WindowSize(1400, 900), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, giveUp := context.WithTimeout(t.Context(), 5*time.Minute)
	defer giveUp()
	ctx, stop := chromedp.NewExecAllocator(ctx, options...)
	defer stop()
	ctx, closeTab := chromedp.NewContext(ctx)
	defer closeTab()
	for chromedp.Do(ctx, chromedp.Navigate("http://"+address+"/lab?token=secret")) != nil && ctx.Err() == nil { // until it listens
		time.Sleep(200 * time.Millisecond)
	}
	until := func(condition string) {
		for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
			if holds, _ := chromedp.Run(ctx, chromedp.Evaluate[bool]("Boolean("+condition+")")); holds {
				return
			} else if time.Since(began) > 90*time.Second {
				text, err := chromedp.Run(ctx, chromedp.Evaluate[string]("document.body.innerText"))
				t.Fatalf("never true: %s; the page says %q (%v)", condition, text, err)
			}
		}
	}
	until(`document.querySelector('.jp-Notebook') || document.querySelector('.jp-LauncherCard[data-category="Notebook"]')?.click()`)
	until(`document.querySelector('.jp-Notebook .cm-content')`)
	meshtest.Must(t, chromedp.Do(ctx, chromedp.Click(chromedp.CSS(".jp-Notebook .cm-content"))))
	until(`document.body.innerText.includes('(ipykernel) | Idle')`)
	meshtest.Must(t, chromedp.Do(ctx,
		chromedp.KeyEvent("%env FORAGE_SITE"),
		chromedp.KeyEvent("\r", chromedp.KeyModifiers(chromedp.ModifierShift)),
	))
	until(`document.querySelector('.jp-OutputArea-output')?.innerText.includes("'lender'")`)
	_, err := home.Client.Cancel(t.Context(), "last")
	meshtest.Must(t, err)
}
