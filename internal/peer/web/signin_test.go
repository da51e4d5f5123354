package web_test

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"forage/api"
	"forage/internal/net/unixsock"
	"forage/internal/peer/web"
	"forage/internal/site/sitedir"
	"forage/internal/tests/e2e"
	"forage/internal/tests/e2e/peers"
	"forage/testnet"
)

// restart ends the peer of a testnet's first site with a signal, and starts it again.
func restart(tb testing.TB, sites *testnet.Net, signal syscall.Signal, meanwhile func()) {
	tb.Helper()
	home := sites.Sites[0]
	if err := home.Signal(signal); err != nil {
		tb.Fatal(err)
	}
	<-home.Exited()
	meanwhile()
	if err := sites.Serve(tb.Context(), home); err != nil {
		tb.Fatal(err)
	}
}

func edit(t *testing.T, path, pattern, replacement string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, regexp.MustCompile(pattern).ReplaceAll(text, []byte(replacement)), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// followed opens a job that prints a numbered line at each call of the returned function, which waits to see that line.
func (b *browser) followed(site *testnet.Site) (advance func()) {
	line := `trap 'n=$((n+1)); echo line $n' USR1; echo line 0; while :; do sleep 0.05; done`
	id, lines, printed := submit(b, site, script("followed", line, 1)), 0, "line 0\n"
	b.visit(pageOf(id))
	b.sees(".output", printed)
	return func() {
		b.Helper()
		if _, err := site.Client.Signal(b.ctx, id, 0, "USR1"); err != nil {
			b.Fatal(err)
		}
		lines++
		printed += fmt.Sprintln("line", lines)
		b.sees("main:not(.stale) .output", printed)
	}
}

func TestASignInOutlastsARestart(t *testing.T) {
	b, sites := newBrowser(t), peers.Up(t, testnet.Plan{Name: "home", Cores: 1})
	home := sites.Sites[0]
	b.signIn(home, api.RightDownloads)
	advance := b.followed(home)
	session := b.eval("localStorage.getItem('forage-session')")
	restart(t, sites, syscall.SIGKILL, func() { b.sees("#notices", "does not answer") })
	b.counts("main.stale", 0)
	advance()
	b.counts(".notice", 0)
	if status := b.statusWith(session); status != "401" {
		t.Errorf("the token that the page was sending while the peer was down gets %s", status)
	}

	// Signing out is the first that the next peer hears of this browser.
	restart(t, sites, syscall.SIGTERM, func() {
		b.click("#sign-out")
		b.sees(".sign-in", "has not ended your sign-in")
		b.until("localStorage.length === 0")
	})
	b.click("[name=again]")
	b.sees(".sign-in", "You have signed out")
	b.eval("localStorage.setItem('forage-session', " + quoted(session) + ")")
	b.do(chromedp.Reload())
	b.sees(".sign-in", "expired or was ended")

	b.signIn(home)
	restart(t, sites, syscall.SIGTERM, func() {
		edit(t, sitedir.Dir(home.Dir).Sessions(), `"user":"[^"]*"`, `"user":"predecessor"`)
	})
	b.sees(".sign-in", "removed or renamed")
}

func TestAPageSaysWhenItsPeerHangs(t *testing.T) {
	b, home := newBrowser(t), peers.Up(t, testnet.Plan{Name: "home", Cores: 1}).Sites[0]
	b.signIn(home)
	advance := b.followed(home)
	resume := func() { _ = home.Signal(syscall.SIGCONT) }
	defer resume()
	if err := home.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	b.sees("#notices", "The peer does not answer. What you see is from")
	b.counts("main.stale", 1)
	resume()
	advance()
	b.counts(".notice", 0)
}

func TestLinksAndSessionsExpireInABrowser(t *testing.T) {
	b, home := newBrowser(t), peers.Up(t, testnet.Plan{Name: "home", Cores: 1}).Sites[0]
	asUser := web.Through(func(ctx context.Context) (net.Conn, error) { return unixsock.Dial(ctx, sitedir.Dir(home.Dir).Socket()) })
	pages, err := web.Open(t.Context(), &web.Options{
		Address: "127.0.0.1:0", Log: slog.New(slog.DiscardHandler),
		Readmit: func(web.Account) (http.Handler, error) { return asUser, nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	link := func() string { return pages.SignIn(web.Account{User: "ann"}, nil, asUser).URL }
	late := link()
	pages.Age(web.LinkLasts)
	b.open(late)
	b.sees(".sign-in", "has been used or has expired")
	b.open(link())
	b.sees("#site", "home")
	b.open(late)
	b.sees(".notice", "has expired. You are still signed in as before")

	advance := b.followed(home)
	pages.Age(web.SessionLasts - web.LinkLasts)
	advance()
	pages.Age(web.LinkLasts)
	b.sees(".sign-in", "has expired")
	b.counts(".output", 0)
}

func TestThroughSSH(t *testing.T) {
	b, sites := newBrowser(t), peers.Up(t, testnet.Plan{Name: "home", Cores: 1})
	home := sites.Sites[0]
	command := exec.Command(e2e.Binary(t), "web", "--via", "login", "--dir", home.Dir, "--allow", "downloads")
	command.Env = append(e2e.PlainEnv(), "FORAGE_SSH="+e2e.StartSSH(t), "FORAGE_VIA_PROGRAM="+e2e.Binary(t))
	printed, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	interrupt := sync.OnceValue(func() error {
		_ = command.Process.Signal(os.Interrupt)
		return command.Wait()
	})
	defer func() { _ = interrupt() }()
	link, err := bufio.NewReader(printed).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	b.open(strings.TrimSpace(link))
	b.sees("#site", "home")
	b.downloadsAll(new(await(t, home, submit(t, home, producer()))))

	advance := b.followed(home)
	advance()
	restart(t, sites, syscall.SIGTERM, func() { b.counts("main.stale", 1) })
	b.counts("main.stale", 0)
	advance()
	b.click("[name=cancel]")
	b.click("[name=confirm]")
	b.sees("h1", "cancelled")
	b.click("[name=repair]")
	b.sees("dialog", "forage web --allow downloads,resize")
	b.click("[name=send]")
	b.sees("h1", "running")

	if err := interrupt(); err != nil {
		t.Error(err)
	}
	b.sees("#notices", "does not answer")
}

func TestBehindAProxyWithTLS(t *testing.T) {
	b, sites := newBrowser(t, chromedp.IgnoreCertErrors), peers.Up(t, testnet.Plan{Name: "home", Cores: 1})
	home := sites.Sites[0]
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	// The proxy serves the dashboard below a path, and keeps a log of URLs as most do.
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: free.Addr().String()})
	forward.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug)
	var logged sync.Map
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		logged.Store(r.URL.String(), true)
		http.StripPrefix("/forage", forward).ServeHTTP(w, r)
	}))
	proxy.EnableHTTP2, proxy.Config.ErrorLog = true, forward.ErrorLog
	proxy.StartTLS()
	defer proxy.Close()
	defer b.open("about:blank") // The proxy would wait for the page's stream.
	public := strings.Replace(proxy.URL, "127.0.0.1", proxyName, 1) + "/forage"
	restart(t, sites, syscall.SIGTERM, func() {
		config := sitedir.Dir(home.Dir).Config()
		edit(t, config, `(?ms)(^\[web\].*?^listen = ).*?$(.*?^url = ).*?$`, fmt.Sprintf("${1}%q${2}%q", free.Addr(), public))
		_ = free.Close()
	})

	link := b.signIn(home, api.RightDownloads)
	linkToken, isPublic := strings.CutPrefix(link, public+"/#/signin/")
	if !isPublic {
		t.Fatalf("the link is %s", link)
	}
	token := b.eval("JSON.parse(localStorage.getItem('forage-session')).token")
	b.downloadsAll(new(await(t, home, submit(t, home, producer()))))
	advance := b.followed(home)
	advance()
	restart(t, sites, syscall.SIGTERM, func() { b.sees("#notices", "The peer does not answer") })
	b.counts("main.stale", 0)
	advance()
	b.click("[name=cancel]")
	b.click("[name=confirm]")
	b.sees("h1", "cancelled")

	downloads := 0
	for key := range logged.Range {
		path := key.(string)
		if strings.Contains(path, token) || strings.Contains(path, linkToken) {
			t.Errorf("the proxy has logged %s", path)
		} else if regexp.MustCompile(`/downloads/\w+$`).MatchString(path) {
			downloads++
			b.eval("(window.got = 0, fetch(" + quoted(path) + ").then((r) => { window.got = r.status; }))")
			b.until("window.got === 410")
		}
	}
	if downloads != 4 {
		t.Errorf("the proxy has seen %d downloads", downloads)
	}
}
