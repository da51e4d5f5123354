package console

import (
	"sync"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// Progress shows how many steps of a long piece of work are done. Several goroutines may call Step at once. End
// removes the display.
type Progress struct {
	Step, End func()
}

// Progress starts a bar on a terminal, and elsewhere prints a line for each tenth of the total.
func (c *Console) Progress(what string, total int) Progress {
	if !IsTerminal(c.Stderr) {
		var mu sync.Mutex
		done := 0
		return Progress{End: func() {}, Step: func() {
			mu.Lock()
			defer mu.Unlock()
			done++
			if done*10/total > (done-1)*10/total {
				c.Say("%d of %d %s done", done, total, what)
			}
		}}
	}
	bars := mpb.New(mpb.WithOutput(c.Stderr), mpb.WithWidth(50))
	bar := bars.AddBar(int64(total), mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.CountersNoUnit("%d of %d "+what)),
		mpb.AppendDecorators(decor.Name("left: "), decor.AverageETA(decor.ET_STYLE_GO)))
	return Progress{Step: bar.Increment, End: func() {
		bar.Abort(true)
		bars.Wait()
	}}
}
