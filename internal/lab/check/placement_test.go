package check

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"forage/job"
)

// scene is a Placement over sites s0, s1... of one machine with four cores, and a clock.
type scene struct {
	*Placement
	now    time.Duration
	starts int
}

func newScene(sites int) *scene {
	s := &scene{Placement: NewPlacement(Bounds{Grace: 20 * time.Second, Patience: 10 * time.Minute}), now: time.Second}
	for i := range sites {
		name := fmt.Sprint("s", i)
		s.Site(Site{Name: name}, []string{name}, []job.Resources{{Cores: 4}})
	}
	return s
}

func (s *scene) submit(id job.ID, user string, cores, tasks, priority int, limit time.Duration) {
	needs := job.Needs{Resources: job.Resources{Cores: cores}, Time: limit}
	s.Submitted(s.now, Job{ID: id, User: User{"home", user}, Needs: needs, Tasks: tasks, Priority: priority})
}

func (s *scene) start(id job.ID, site int) job.AttemptID {
	s.starts++
	attempt := job.AttemptID{Job: id, Task: s.starts}
	s.Started(s.now, attempt, fmt.Sprint("s", site))
	return attempt
}

func (s *scene) pass(d time.Duration) {
	for end := s.now + d; s.now < end; s.now += 5 * time.Second {
		s.Look(s.now)
	}
}

// blockedAt has a wide job wait at every site, and narrow tasks that fill all but so many of them.
func blockedAt(idleSites int, narrowLimit time.Duration) *scene {
	s := newScene(4)
	s.submit("long", "ann", 1, 4, 0, time.Hour)
	s.submit("wide", "ann", 4, 1, 0, time.Hour)
	s.submit("narrow", "bob", 1, 100, 0, narrowLimit)
	for site := range 4 {
		s.start("long", site)
		for i := 0; i < 3 && site >= idleSites; i++ {
			s.start("narrow", site)
		}
	}
	s.pass(time.Minute)
	return s
}

// passedFor has the tasks of ann's flood take each other's place on a full site, while another job waits.
func passedFor(d time.Duration, user string, cores, priority int) *scene {
	s := newScene(1)
	s.submit("flood", "ann", 1, 1000, 0, time.Hour)
	for range 3 {
		s.start("flood", 0)
	}
	s.submit("other", user, cores, 1, priority, time.Hour)
	for range d / (10 * time.Second) {
		attempt := s.start("flood", 0)
		s.pass(10 * time.Second)
		s.Ended(attempt)
	}
	return s
}

func TestEachPropertyOfPlacementCanFailAndCanHold(t *testing.T) {
	for name, c := range map[string]struct {
		scene *scene
		want  string
	}{
		"room saved at two sites":              {blockedAt(2, 2*time.Hour), ""},
		"room saved at three":                  {blockedAt(3, 2*time.Hour), "cores idle"},
		"room that a short task could borrow":  {blockedAt(1, time.Minute), "cores idle"},
		"a wide job that waits a while":        {passedFor(9*time.Minute, "bob", 4, 0), ""},
		"a wide job that is passed for ever":   {passedFor(11*time.Minute, "bob", 4, 0), "starves"},
		"a job behind its owner's older flood": {passedFor(time.Hour, "ann", 1, 0), ""},
		"an urgent job behind that flood":      {passedFor(3*time.Minute, "ann", 1, 1), "lower priority"},
		"another user's job behind it":         {passedFor(3*time.Minute, "bob", 1, 0), "their share"},
	} {
		if err := c.scene.Verdict(); (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
