package web_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"forage/api"
	"forage/internal/tests/e2e/peers"
	"forage/testnet"
)

// lists waits for the table of tasks to begin with some indexes.
func (b *browser) lists(indexes string) {
	b.Helper()
	b.until(`[...document.querySelectorAll('.tasks:not([aria-busy]) [name=open]'), { textContent: '.' }]
		.map((e) => e.textContent).join(' ').startsWith(` + quoted(indexes) + `)`)
}

func TestALargeArrayNamesItsFailuresAndSortsItsTasks(t *testing.T) {
	b := newBrowser(t)
	home := peers.Up(t, testnet.Plan{Name: "home", Cores: 4}, testnet.Plan{Name: "idle", Cores: 1}).Sites[0]
	submission := script("sweep", `[ $FORAGE_ATTEMPT = 1 ] && case {task} in
		1777) echo "$0" >&2; exit 3;; 190[0-2]|1950) echo no input >&2; exit 2;; 1234) sleep 2;; esac; true`, 2000, "home")
	submission.Command = append(submission.Command, markup)
	id := submit(t, home, submission)
	await(t, home, id)
	b.signIn(home)
	b.visit(pageOf(id))
	b.sees(".failures li:first-child", "4 times · tasks 1900-1902, 1950")
	b.sees(".failures li:last-child", "task 1777")
	b.sees(".failures li:last-child", markup)
	b.sees("h2", "of task 1777")
	b.sees(".output", markup)
	b.sees(".attempt[aria-pressed=true]", "task 1777")
	b.sees(".card-head", "over 2,000 tasks")
	b.counts("main img, main script", 0)

	b.lists("1 2 3")
	b.click("[name=next]")
	b.lists("16 17")
	b.do(chromedp.Reload())
	b.lists("16 17")
	b.click("[name=previous]")
	b.lists("1 2 3")
	b.click("[name=sort-task]")
	b.lists("2000 1999")
	b.click("[name=sort-time]")
	b.lists("1234 ")
	b.fill(".filters [name=sort]", "exit_code")
	b.fill(".filters [name=state]", "failed")
	b.lists("1777 1900 1901 1902 1950 .")
	b.fill(".filters [name=site]", "idle")
	b.sees(".tasks", "No task matches")
	b.click(".failures li:first-child [name=show-group]")
	b.lists("1900 1901 1902 1950 .")
	b.click(".tasks tr:last-child [name=open]")
	b.sees("h2", "of task 1950")
	b.sees(".output", "no input")

	b.click("[name=retry-task]")
	b.sees(".counts", "4 failed")
	b.click(".failures li:first-child [name=retry-group]")
	b.sees("dialog", "forage web --allow resize")
	b.counts("dialog input:disabled", 4)
	b.click("[name=send]")
	b.sees(".counts", "1,999 succeeded")
	b.counts(".failures li", 1)
}

func TestTasksThatRanOutOfMemoryAreRetriedWithMore(t *testing.T) {
	b := newBrowser(t)
	home := peers.Up(t, testnet.Plan{Name: "home", Cores: 2}).Sites[0]
	submission := script("hungry", `[ {task} = 1 ] || { head -c 100000000 /dev/zero | tail | { sleep 3; cat > /dev/null; }; }`, 2)
	submission.Memory = 64 << 20
	id := submit(t, home, submission)
	b.signIn(home, api.RightResize)
	await(t, home, id)
	b.visit(pageOf(id))
	b.sees(".failures", "memory")
	b.sees(".use tr[data-key=Memory]", "64M")
	b.sees(".card", "1 task ran out of memory")
	b.click("[name=retry-group]")
	b.until(`document.querySelector('dialog [name=tasks]').value === '2'
		&& parseInt(document.querySelector('[name=memory]').value) >= 128`)
	for typed, refusal := range map[string]string{"lots": "is not a size", "900T": "no site"} {
		b.fill("[name=memory]", typed)
		b.counts("dialog .notice", 0)
		b.click("[name=send]")
		b.sees("dialog .notice", refusal)
	}
	b.fill("[name=memory]", "300M")
	b.click("[name=send]")
	b.sees("h1", "succeeded")
	b.sees(".used", "of 300M")
	page, err := home.Client.Tasks(t.Context(), id, api.TaskFilter{})
	if err != nil || page.Tasks[0].Attempt.Number != 1 || page.Tasks[1].Attempt.Asked.Memory != 300<<20 {
		t.Errorf("the tasks are %+v: %v", page, err)
	}
}

// producer is a job with a log that is longer than a page shows, and with files that a browser would like to render.
func producer() api.Submission {
	submission := script("producer", `seq 100000; mkdir -p out/deep; seq 1000000 > out/deep/größe.txt; : > out/empty
		echo "$0" > out/a.html; ln -s a.html out/link`, 1)
	submission.Command, submission.Outputs = append(submission.Command, markup), []string{"out"}
	return submission
}

func sequence(last int) []byte {
	var text []byte
	for i := range last {
		text = fmt.Appendln(text, i+1)
	}
	return text
}

// downloadsAll takes the log, the files and the archive of a producer that has succeeded.
func (b *browser) downloadsAll(j *api.Job) {
	b.Helper()
	b.visit(pageOf(j.ID))
	b.sees(".output", "gives all of it")
	expect := func(what string, got, want []byte) {
		b.Helper()
		if !bytes.Equal(got, want) {
			b.Errorf("%s has %d bytes, and not the %d that were written", what, len(got), len(want))
		}
	}
	expect("the log", b.download("[name=save-log]", fmt.Sprintf("job-%d.stdout.txt", j.Number)), sequence(100000))
	b.click("[name=list-files]")
	b.sees(".files tr:nth-child(2)", "out/deep/größe.txt6.6M")
	b.counts(".files [name=file]", 3)
	expect("the page", b.download(".files tr:nth-child(1) [name=file]", "a.html"), []byte(markup+"\n"))
	expect("the large file", b.download(".files tr:nth-child(2) [name=file]", "größe.txt"), sequence(1000000))
	packed := b.download("[name=zip]", fmt.Sprintf("job-%d.zip", j.Number))
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		b.Fatal(err)
	}
	for name, want := range map[string][]byte{
		"out/deep/größe.txt": sequence(1000000), "out/empty": nil, "out/link": []byte("a.html"),
	} {
		got, err := fs.ReadFile(archive, name)
		if err != nil {
			b.Error(err)
		}
		expect(name, got, want)
	}
	if title := b.eval("document.title"); !strings.Contains(title, "Forage") {
		b.Errorf("the page has become %q", title)
	}
}

func TestFilesAreDownloadedOnlyWithTheirRight(t *testing.T) {
	b := newBrowser(t)
	home := peers.Up(t, testnet.Plan{Name: "home"}, testnet.Plan{Name: "lender", Cores: 1}).Sites[0]
	j := await(t, home, submit(t, home, producer()))
	b.signIn(home, api.RightResize)
	b.visit(pageOf(j.ID))
	b.sees(".right", "forage web --allow resize,downloads")
	b.counts("[name=zip]", 0)

	b.signIn(home, api.RightDownloads)
	b.downloadsAll(&j)
	if after, err := home.Client.Job(t.Context(), j.ID); err != nil || !after.Unfetched {
		t.Errorf("a look at the outputs has marked them as fetched: %v", err)
	}

	left := producer()
	left.LeaveOver = 1 << 20
	j = await(t, home, submit(t, home, left))
	b.downloadsAll(&j)
	b.sees("h2", "kept at lender")

	many := script("many", "mkdir out; cd out; for i in $(seq 1001); do echo $i > $i; done", 1)
	many.Outputs = []string{"out"}
	b.visit(pageOf(submit(t, home, many)))
	b.click("[name=list-files]")
	b.sees(".card", "These are the first 1,000 files")
}
