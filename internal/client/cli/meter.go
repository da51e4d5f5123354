package cli

import (
	"fmt"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"forage/internal/client/console"
	"forage/internal/client/userfiles"
	"forage/job"
)

// meter shows the progress of a transfer: as a bar on a terminal, and elsewhere as a line for each tenth, and at least
// every ten seconds. A transfer that is small and quick shows nothing.
func (a *app) meter(what string, total int64) userfiles.Progress {
	began := time.Now()
	worthShowing := func(done int64) bool { return max(total, done) >= job.LargeBytes || time.Since(began) > time.Second }
	if !console.IsTerminal(a.Stderr) {
		const longestSilence = 10 * time.Second
		shown, shownAt := int64(0), began
		return userfiles.Progress{End: func() {}, Reach: func(done int64) {
			switch {
			case total > 0 && done*10/total > shown && worthShowing(done):
				shown, shownAt = done*10/total, time.Now()
				a.Say("%s: %d%% of %s", what, 10*shown, job.FormatBytes(total))
			case time.Since(shownAt) > longestSilence:
				shownAt = time.Now()
				a.Say("%s: %s so far", what, job.FormatBytes(done))
			}
		}}
	}
	var bars *mpb.Progress
	var bar *mpb.Bar
	return userfiles.Progress{
		Reach: func(done int64) {
			if bar == nil && worthShowing(done) {
				bars = mpb.New(mpb.WithOutput(a.Stderr), mpb.WithWidth(30))
				bar = addByteBar(bars, what, total, began)
			}
			if bar != nil {
				bar.SetCurrent(done)
			}
		},
		End: func() {
			if bar != nil {
				bar.Abort(true)
				bars.Wait()
			}
		},
	}
}

func addByteBar(bars *mpb.Progress, what string, total int64, began time.Time) *mpb.Bar {
	name := mpb.PrependDecorators(decor.Name(fmt.Sprintf("%.30s", console.Printable(what))))
	figures := decor.Any(func(s decor.Statistics) string {
		text := job.FormatBytes(s.Current)
		if total > 0 {
			text += " of " + job.FormatBytes(total)
		}
		return text + ", " + job.FormatBytes(int64(float64(s.Current)/time.Since(began).Seconds())) + "/s"
	})
	if total == 0 {
		return bars.New(0, mpb.NopStyle(), name, mpb.AppendDecorators(decor.Name(" "), figures))
	}
	return bars.AddBar(total, mpb.BarRemoveOnComplete(), name, mpb.AppendDecorators(figures))
}
