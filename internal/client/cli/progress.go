package cli

import (
	"fmt"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"forage/internal/client/userfiles"
	"forage/job"
)

// progress is a bar on a terminal, and elsewhere a line for each tenth. Steps may overlap.
type progress struct {
	step, end func()
}

func (a *app) progress(what string, total int) progress {
	if !isTerminal(a.stderr) {
		var mu sync.Mutex
		done := 0
		return progress{end: func() {}, step: func() {
			mu.Lock()
			defer mu.Unlock()
			if done++; done*10/total > (done-1)*10/total {
				a.say("%d of %d %s done", done, total, what)
			}
		}}
	}
	bars := mpb.New(mpb.WithOutput(a.stderr), mpb.WithWidth(50))
	bar := bars.AddBar(int64(total), mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.CountersNoUnit("%d of %d "+what)),
		mpb.AppendDecorators(decor.Name("left: "), decor.AverageETA(decor.ET_STYLE_GO)))
	return progress{step: bar.Increment, end: func() {
		bar.Abort(true)
		bars.Wait()
	}}
}

// meter is a bar on a terminal, and elsewhere a line for each tenth. Work that is small and quick shows nothing.
func (a *app) meter(what string, total int64) userfiles.Progress {
	began := time.Now()
	worthShowing := func(done int64) bool { return max(total, done) >= job.LargeBytes || time.Since(began) > time.Second }
	if !isTerminal(a.stderr) {
		var shown int64
		return userfiles.Progress{End: func() {}, Reach: func(done int64) {
			if total > 0 && done*10/total > shown && worthShowing(done) {
				shown = done * 10 / total
				a.say("%s: %d%% of %s", what, 10*shown, job.FormatBytes(total))
			}
		}}
	}
	var bars *mpb.Progress
	var bar *mpb.Bar
	return userfiles.Progress{
		Reach: func(done int64) {
			if bar == nil && worthShowing(done) {
				bars = mpb.New(mpb.WithOutput(a.stderr), mpb.WithWidth(30))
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
	name := mpb.PrependDecorators(decor.Name(fmt.Sprintf("%.30s", printable(what))))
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
