package web_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"forage/api"
	"forage/internal/tests/e2e/peers"
	"forage/testnet"
)

var pictures = flag.String("pictures", "",
	"the `folder` that gets a screenshot of every page; the README's is federation-desktop-light.png")

func TestPictures(t *testing.T) {
	if *pictures == "" {
		t.Skip("give -pictures FOLDER")
	}
	b := newBrowser(t)
	net := peers.Up(t, testnet.Plan{Name: "north", Cores: 16}, testnet.Plan{Name: "campus", Cores: 48},
		testnet.Plan{Name: "coast", Cores: 24},
		testnet.Plan{Name: "genomics", Cores: 8}, testnet.Plan{Name: "physics", Cores: 32}, testnet.Plan{Name: "workstation", Cores: 4})
	home, idle := net.Sites[0], "exec sleep 600"
	finish := func(name, line string, tasks int, site *testnet.Site, at string) {
		if _, err := site.Client.Wait(t.Context(), submit(t, site, script(name, line, tasks, at))); err != nil {
			t.Fatal(err)
		}
	}
	finish("index", "sleep 2", 16, net.Sites[3], "north")
	finish("calibrate", "sleep 1", 90, home, "campus")
	fit := script("fit-model", `mkdir out; seq {task}00000 > out/fit-{task}.csv; echo done > out/notes.txt
echo "reading sample {task}"
case {task} in 7|19) head -c 300000000 /dev/zero | tail | sleep 9;;
2[3-6]|31) echo "FileNotFoundError: no such file or directory: 'samples/{task}/counts.tsv'" >&2; exit 1;;
esac; sleep 0.{task}`, 40, "coast")
	fit.Memory, fit.Outputs = 128<<20, []string{"out"}
	failed := await(t, home, submit(t, home, fit)).ID
	single := await(t, home, submit(t, home, script("convert", "sleep 1; echo no header >&2; exit 2", 1))).ID
	submit(t, net.Sites[3], script("assemble", idle, 8, "genomics"))
	submit(t, net.Sites[3], script("annotate", idle, 5, "north"))
	submit(t, net.Sites[4], script("lattice", idle, 26, "physics"))
	submit(t, home, script("render-frames", idle, 9, "north"))
	submit(t, home, script("docking", "[ {task} -le 30 ] || "+idle, 67, "campus"))
	submit(t, home, script("bootstrap", idle, 3, "workstation"))
	member := `for i in 1 2 3 4 5 6; do echo "member {task}: year $i done"; done; [ {task} -le 40 ] && sleep 1.{task} || `
	sweep := submit(t, home, script("climate-sweep", member+idle, 120, "coast"))
	b.signIn(home, api.RightDownloads, api.RightResize)
	b.sees(".tile[data-role=waiting] strong", "56")
	pipeline := diamond("echo no index >&2; exit 2", idle)
	pipeline.Steps[3].After = append(pipeline.Steps[3].After, pipeline.Steps[0].ID)
	workflow := submit(t, home, pipeline)
	b.sees(".site", "26/32")
	for device, width := range map[string]int64{"desktop": 1280, "phone": 390} {
		b.resize(width, 700)
		for _, scheme := range []string{"light", "dark"} {
			b.prefer(scheme)
			for _, page := range [][4]string{
				{"federation", "#/", ".map"},
				{"jobs", "#/jobs", "table"},
				{"job", pageOf(sweep), ".page:has(.tasks td) .output:not(:empty)"},
				{"failed", pageOf(failed), ".files", "[name=list-files]"},
				{"retry", pageOf(failed), "dialog", ".page:has(.use) li:last-child [name=retry-group]"},
				{"cancel", pageOf(sweep), "dialog", "[name=cancel]"},
				{"single", pageOf(single), ".page:has(.use) .output"},
				{"workflow", pageOf(workflow), ".page:has(.failures) .step"},
				{"usage", "#/usage", ".chart"},
			} {
				b.visit(page[1])
				if page[3] != "" {
					b.click(page[3])
				}
				b.sees(page[2], "")
				shoot := chromedp.FullScreenshot(100)
				if page[0] == "federation" && device == "desktop" {
					b.resize(width, 720)
					shoot = chromedp.CaptureScreenshot()
				} else if page[2] == "dialog" {
					shoot = chromedp.CaptureScreenshot()
				}
				picture, err := chromedp.Run(b.ctx, shoot)
				if err == nil {
					err = os.WriteFile(filepath.Join(*pictures, fileName(page[0], device, scheme)), picture, 0o644)
				}
				if err != nil {
					t.Fatal(err)
				}
			}
		}
	}
}
