package cli

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/clock"
	"forage/job"
)

// showProgress shows each site's part in a job until stop is called, and then once more.
func (a *app) showProgress(ctx context.Context, id job.ID, asLines bool) (stop func()) {
	show, end := a.progressLines(), func() {}
	if !asLines && !console.IsTerminal(a.Stderr) {
		return end
	} else if !asLines {
		bars := &siteBars{container: mpb.New(mpb.WithOutput(a.Stderr), mpb.WithWidth(40)), bars: map[string]*mpb.Bar{}}
		show, end = bars.show, bars.end
	}
	client := a.client()
	look := func(ctx context.Context) {
		if progress, err := client.Progress(ctx, id); err == nil && progress.Tasks.Total > 1 {
			show(&progress)
		}
	}
	watching, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for watching.Err() == nil {
			began := time.Now()
			look(watching)
			// A peer that is slow to answer is asked less often.
			clock.Sleep(watching, max(250*time.Millisecond, 10*time.Since(began)))
		}
	})
	return func() {
		cancel()
		watcher.Wait()
		look(ctx)
		end()
	}
}

func describePart(part api.SitePart) string {
	return describeCounts(api.TaskCounts{Running: part.Running, Succeeded: part.Succeeded, Failed: part.Failed})
}

func (a *app) progressLines() func(*api.Progress) {
	var last string
	return func(progress *api.Progress) {
		parts := []string{fmt.Sprintf("%d of %d done", progress.Tasks.Succeeded+progress.Tasks.Failed, progress.Tasks.Total)}
		for _, part := range progress.Sites {
			if text := describePart(part); text != "" {
				parts = append(parts, part.Site+": "+text)
			}
		}
		if line := strings.Join(parts, "; "); line != last {
			last = line
			a.Say("%s", line)
		}
	}
}

// siteBars are the progress bars of a job: one for the whole job, and one for each site's part of it.
type siteBars struct {
	container *mpb.Progress
	bars      map[string]*mpb.Bar
	notes     sync.Map // the text beside each bar, by name; the bars' goroutine reads it
}

func (s *siteBars) show(progress *api.Progress) {
	counts, ended := progress.Tasks, 0
	s.set("all sites", counts.Succeeded+counts.Failed+counts.Cancelled, counts.Total, describeCounts(counts))
	for _, part := range progress.Sites {
		ended += part.Succeeded + part.Failed
	}
	for _, part := range progress.Sites {
		// A workflow counts steps, which may have many tasks.
		s.set(part.Site, part.Succeeded+part.Failed, max(counts.Total, ended), describePart(part))
	}
}

func (s *siteBars) set(name string, done, total int, note string) {
	s.notes.Store(name, note)
	if s.bars[name] == nil {
		s.bars[name] = s.container.AddBar(0, mpb.PrependDecorators(decor.Name(console.Printable(name), decor.WCSyncSpaceR)),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string {
				note, _ := s.notes.Load(name)
				return note.(string)
			})))
	}
	s.bars[name].SetTotal(int64(total), false)
	s.bars[name].SetCurrent(int64(done))
}

func (s *siteBars) end() {
	for _, bar := range s.bars {
		bar.Abort(false)
	}
	s.container.Wait()
}
