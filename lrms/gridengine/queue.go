package gridengine

import (
	"cmp"
	"context"
	"encoding/xml"
	"slices"
	"strings"

	"forage/lrms"
	"forage/lrms/internal/batch"
)

// listing is the output of qstat -xml. With -f, running jobs are under their queues.
type listing struct {
	XMLName xml.Name        `xml:"job_info"`
	Queues  []queueInstance `xml:"queue_info>Queue-List"`
	Running []listedJob     `xml:"queue_info>job_list"`
	Pending []listedJob     `xml:"job_info>job_list"`
}

type listedJob struct {
	Number   string     `xml:"JB_job_number"`
	Name     string     `xml:"JB_name"`
	Owner    string     `xml:"JB_owner"`
	State    string     `xml:"state"`
	Slots    string     `xml:"slots"`
	Requests []resource `xml:"hard_request"`
}

func parseListing(text string) (*listing, error) {
	// Another user's job may have a name that XML does not allow. That must not fail the query.
	clean := strings.Map(func(r rune) rune {
		if r < ' ' && r != '\n' || r == 0xFFFE || r == 0xFFFF {
			return ' '
		}
		return r
	}, text)
	decoder, l := xml.NewDecoder(strings.NewReader(clean)), &listing{}
	decoder.Strict = false
	if decoder.Decode(l) != nil {
		return nil, batch.Unreadable("qstat", text)
	}
	return l, nil
}

// Query lists the jobs. If some are in an error state, it makes one more call to get all of their reasons.
func (s *system) Query(ctx context.Context, prefix, account string) ([]batch.Entry, error) {
	text, err := s.run.Output(ctx, "qstat", "-xml", "-u", cmp.Or(account, "*"), "-s", "a")
	if err != nil {
		return nil, err
	}
	entries, inError, err := parseQueue(text, prefix)
	if len(inError) > 0 {
		details, _ := s.run.Output(ctx, "qstat", "-j", strings.Join(inError, ",")) // if this fails, only the reasons are lost
		reasons := parseReasons(details)
		for i, e := range entries {
			if reason := reasons[e.ID]; reason != "" {
				entries[i].Reason += ": " + reason
			}
		}
	}
	return entries, err
}

func parseQueue(text, prefix string) (entries []batch.Entry, inError []string, err error) {
	l, err := parseListing(text)
	if err != nil {
		return nil, nil, err
	}
	for _, j := range slices.Concat(l.Running, l.Pending) {
		if !strings.HasPrefix(j.Name, prefix) || batch.Count(j.Number) == 0 {
			continue
		}
		e := batch.Entry{Worker: interpret(j.State), Name: j.Name, Owner: j.Owner, Parked: true}
		e.ID = j.Number
		if e.State == lrms.Running {
			e.Cores = batch.Count(j.Slots)
		}
		entries = append(entries, e)
		if strings.Contains(j.State, "E") {
			inError = append(inError, j.Number)
		}
	}
	return entries, inError, nil
}

// interpret reads a state, in which each letter is a flag.
func interpret(state string) lrms.Worker {
	has := func(flags string) bool { return strings.ContainsAny(state, flags) }
	switch {
	case state == "" || strings.Trim(state, "dEhqwRrtsSTNP") != "":
		return lrms.Worker{State: lrms.Queued, Reason: "Grid Engine reports the unknown state " + state}
	case has("E"):
		return lrms.Worker{State: lrms.Ended, Cause: lrms.Failed, Reason: "Grid Engine has put the worker in the error state " + state}
	case has("sSTNP"):
		return lrms.Worker{State: lrms.Running, Reason: "Grid Engine has suspended the worker"}
	case has("rt"):
		return lrms.Worker{State: lrms.Running}
	case has("R"):
		return lrms.Worker{
			State: lrms.Ended, Cause: lrms.Evicted, Reason: "Grid Engine stopped the worker and put it back in the queue",
		}
	case has("h"):
		reason := "Grid Engine holds the worker in state " + state
		return lrms.Worker{State: lrms.Ended, Cause: lrms.Failed, Refusal: lrms.RefusedRequest, Reason: reason}
	}
	return lrms.Worker{State: lrms.Queued}
}

// parseReasons reads the error reason of each job in the output of qstat -j.
func parseReasons(text string) map[string]string {
	reasons, number := map[string]string{}, ""
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, ":")
		switch {
		case key == "job_number":
			number = strings.TrimSpace(value)
		case strings.HasPrefix(key, "error reason") && reasons[number] == "":
			// A time and a process come first: 12/25/2026 10:00:00 [0:123]: error: ...
			if _, rest, found := strings.Cut(value, "]: "); found {
				value = rest
			}
			reasons[number] = strings.TrimSpace(value)
		}
	}
	return reasons
}
