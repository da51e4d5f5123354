// Package demo renders a picture on a small federation of real peers, and shows where the work ran.
//
// Run submits an array with one task for each tile, twice: once to the whole federation, and once to the home alone.
// The forage binary is sent as the job's input, and each task calls Tile through a hidden command.
package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"forage/api"
	"forage/internal/client/userfiles"
	"forage/internal/clock"
	"forage/job"
	"forage/testnet"
)

// The first site is the home.
var siteNames = [...]string{"home", "north", "east", "south"}

// Options say how to run the demo.
type Options struct {
	// Program is the forage binary. It runs the peers, and is also sent with the job to render the tiles.
	Program string
	// Picture is the file to write, and Width its width in pixels.
	Picture string
	Width   int
	// Progress gets the commentary. Terminal says whether it may be redrawn and coloured.
	Progress io.Writer
	Terminal bool
}

// Report is what the demo measured.
type Report struct {
	Picture       string         `json:"picture"`
	TilesBySite   map[string]int `json:"tiles_by_site"`
	SharedSeconds float64        `json:"shared_s"`
	AloneSeconds  float64        `json:"alone_s"`
	SiteCores     int            `json:"site_cores"`
	MachineCores  int            `json:"machine_cores"`
}

// Run starts the sites, renders the picture with and without the others' help, and cleans up.
func Run(ctx context.Context, options Options) (report *Report, err error) {
	if err := unix.Access(filepath.Dir(options.Picture), unix.W_OK); err != nil {
		return nil, fmt.Errorf("cannot write %s: %w; name another file with --out", options.Picture, err)
	}
	report = &Report{
		Picture: options.Picture, MachineCores: runtime.NumCPU(), SiteCores: min(max(runtime.NumCPU()/len(siteNames), 1), 2),
	}
	dir, err := os.MkdirTemp("", "forage-demo-")
	if err != nil {
		return nil, err
	}
	var plans []testnet.Plan
	for _, name := range siteNames {
		plans = append(plans, testnet.Plan{Name: name, Cores: report.SiteCores})
	}
	fmt.Fprintf(options.Progress, "Starting %d sites on loopback, each a real peer with its own key and store.\n", len(plans))
	net, err := testnet.Up(ctx, options.Program, dir, plans)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, testnet.Down(context.WithoutCancel(ctx), dir)) }()
	home := net.Sites[0].Client

	fmt.Fprintf(options.Progress, "\nA user at %s submits %d tiles of a picture. What %s cannot start goes to the others:\n",
		siteNames[0], tiles, siteNames[0])
	shared, err := render(ctx, &options, home, filepath.Join(dir, "shared"), nil)
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(options.Progress, "\nThe same job with --site %s:\n", siteNames[0])
	alone, err := render(ctx, &options, home, filepath.Join(dir, "alone"), siteNames[:1])
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(shared.picture.Pix, alone.picture.Pix) {
		return nil, errors.New("the two pictures differ, so a tile was damaged on its way")
	}
	if options.Terminal {
		preview(options.Progress, shared.picture)
	}
	fmt.Fprintln(options.Progress)
	report.TilesBySite, report.SharedSeconds, report.AloneSeconds = shared.bySite, shared.took.Seconds(), alone.took.Seconds()
	return report, writePNG(options.Picture, shared.picture)
}

type rendering struct {
	picture *image.RGBA
	bySite  map[string]int
	took    time.Duration
}

func render(ctx context.Context, options *Options, client *api.Client, dir string, sites []string) (*rendering, error) {
	submission := &api.Submission{Spec: job.Spec{
		Name: "picture", Command: []string{"./render", "demo", "tile", job.TaskPlaceholder, strconv.Itoa(options.Width)},
		Array: job.Array{{First: 1, Last: tiles, Step: 1}}, Outputs: []string{tileFile}, Sites: sites,
	}}
	var inputs userfiles.Inputs
	if err := inputs.AddAs(ctx, &submission.Spec, options.Program, "render"); err != nil {
		return nil, err
	}
	receipt, err := inputs.Submit(ctx, client, submission)
	if err != nil {
		return nil, err
	}
	details, err := watch(ctx, client, receipt.ID, &display{to: options.Progress, terminal: options.Terminal, told: map[int]bool{}})
	if err != nil {
		return nil, err
	}
	if details.State != job.Succeeded {
		return nil, fmt.Errorf("a tile failed at %s: %s", details.Site, details.Reason)
	}
	r := &rendering{bySite: map[string]int{}, took: details.EndedAt.Sub(details.SubmittedAt)}
	for _, attempt := range details.Attempts {
		if attempt.Final {
			r.bySite[attempt.Site]++
		}
	}
	if _, err = userfiles.Fetch(ctx, client, receipt.ID, dir); err == nil {
		r.picture, err = assemble(dir, options.Width)
	}
	return r, err
}

func watch(ctx context.Context, client *api.Client, id job.ID, d *display) (api.Details, error) {
	for {
		details, err := client.Details(ctx, id, 0)
		if err != nil {
			return details, err
		}
		d.update(details.Attempts)
		if details.State.Ended() {
			return details, nil
		}
		if !clock.Sleep(ctx, 100*time.Millisecond) {
			return details, ctx.Err()
		}
	}
}

// Print writes the report for people.
func (r *Report) Print(w io.Writer) {
	fmt.Fprint(w, "Tiles rendered:")
	for _, name := range siteNames {
		fmt.Fprintf(w, "  %s %d", name, r.TilesBySite[name])
	}
	fmt.Fprintf(w, "\nWith the federation: %.1f s. At %s alone: %.1f s. Speed-up: %.1f times.\n",
		r.SharedSeconds, siteNames[0], r.AloneSeconds, r.AloneSeconds/r.SharedSeconds)
	if most := r.MachineCores / r.SiteCores; most < len(siteNames) {
		fmt.Fprintf(w, "All %d sites share this machine's %d cores, which caps the speed-up at %d.\n",
			len(siteNames), r.MachineCores, most)
	}
	fmt.Fprintf(w, "The picture is in %s. The sites have been removed.\n", r.Picture)
}
