package scheduling

import (
	"fmt"
	"testing"
	"time"

	"forage/job"
)

func TestOnlySmallOutputsAtHomeAreJoined(t *testing.T) {
	all := []TaskOutputs{
		{Task: 1, File: job.File{CID: "small", Size: 1}},
		{Task: 2},
		{Task: 3, File: job.File{CID: "large", Size: job.LargeBytes}},
		{Task: 4, File: job.File{CID: "left", Size: 1}, Left: true},
	}
	show := func(inputs []job.Input) (text string) {
		for _, input := range inputs {
			text += fmt.Sprintf("%s=%s%v ", input.Path, input.CID, input.PerTask)
		}
		return text
	}
	array := job.Array{{First: 3, Last: 4, Step: 1}}
	for layout, want := range map[job.Layout]string{
		job.ByIndex:  "in/3=large[] in/4=left[] | 1=small[] ",
		job.Flat:     "in=large[] in=left[] | =small[] ",
		job.SameTask: "in=[large left] | ",
	} {
		ready, toJoin, err := ArrangeOutputs(job.Input{Path: "in", From: "first", Layout: layout}, array, true, all)
		if got := show(ready) + "| " + show(toJoin); got != want || err != nil {
			t.Errorf("layout %v gives %q, %v; want %q", layout, got, err, want)
		}
	}
}

func TestAPilotAsksForAMarginWithinItsKindsLimit(t *testing.T) {
	const margin = 2 * time.Minute
	for _, c := range []struct{ kindLimit, pilotTime, wantLimit, wantMargin time.Duration }{
		{0, time.Hour, time.Hour + margin, margin},
		{time.Hour, 10 * time.Minute, 12 * time.Minute, margin},
		{time.Hour, time.Hour, time.Hour, margin},
		{time.Minute, 30 * time.Second, time.Minute, 30 * time.Second},
	} {
		kind := Kind{MaxTime: c.kindLimit, Node: job.Resources{Cores: 8}, Nodes: 10}
		kind.FitBatchLimits(margin, 20)
		limit, gotMargin := (&Pilot{Time: c.pilotTime}).BatchTime(&kind, margin)
		if limit != c.wantLimit || gotMargin != c.wantMargin || kind.TimeLimit() != c.kindLimit || kind.Nodes != 3 {
			t.Errorf("%+v gives %v with a margin of %v, on %+v", c, limit, gotMargin, kind)
		}
	}
}

func TestAResultThatCannotBeSentIsReplacedByItsReason(t *testing.T) {
	site := New(Config{Site: "lender"}, &View{}, nil)
	result := &Result{Attempt: job.AttemptID{Job: "j", Number: 1}, Outcome: job.Outcome{Cause: job.CauseJob, Started: true}}
	site.Unsendable(0, Envelope{To: "home", Message: Message{Result: result}}, "too large")
	sent := site.Flush(0).Send
	if len(sent) != 1 || sent[0].To != "home" || sent[0].Message.Result.Attempt != result.Attempt {
		t.Fatalf("sent %+v", sent)
	}
	if got := sent[0].Message.Result.Outcome; got.Cause != job.CauseSite || !got.Started || got.Reason == "" {
		t.Errorf("the outcome is %+v", got)
	}
}
