package audit

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"forage/internal/task/workerwire"
	"forage/internal/words"
)

// maxLineBytes is above the line of the largest job.
const maxLineBytes = 64 << 20

// Query chooses events. A field that is empty or 0 chooses all.
type Query struct {
	Since, Until time.Time
	// User is user@site, or a name alone. Site is a name or an ID, and Node may lack its domain, or be FLEET+NAME.
	User, Site, Node, BatchJob, Job string
	PID                             int
}

// conditions is a set of a query's fields.
type conditions uint8

// metBy returns the conditions that a line meets, which include those that the query does not set.
func (q *Query) metBy(line *Line) (met conditions) {
	user, home, _ := words.SplitUser(line.User)
	host, _, _ := strings.Cut(line.Node, ".")
	_, node := workerwire.SplitMachine(q.Node)
	for i, holds := range [...]bool{
		isAnyOf(q.User, line.User, user),
		isAnyOf(q.Site, line.Site, line.SiteID, line.Home, home),
		isAnyOf(node, line.Node, host),
		q.BatchJob == "" || q.BatchJob == line.BatchJob,
		q.Job == "" || q.Job == line.Job || strings.HasPrefix(line.Attempt, q.Job+"."),
		q.PID == 0 || slices.Contains(line.PIDs, q.PID),
	} {
		if holds {
			met |= 1 << i
		}
	}
	return met
}

// isAnyOf ignores case, since a line too many does less harm to an inquiry than one that is missed.
func isAnyOf(wanted string, names ...string) bool {
	return wanted == "" || slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, wanted) })
}

// story is what some lines have shown together: those of one attempt, or a line that stands alone.
type story struct {
	met         conditions
	first, last time.Time
}

func (s *story) add(q *Query, line *Line) {
	s.met |= q.metBy(line)
	if s.first.IsZero() || line.Time.Before(s.first) {
		s.first = line.Time
	}
	if line.Time.After(s.last) {
		s.last = line.Time
	}
}

func (s *story) answers(q *Query) bool {
	return s.met == new(Query).metBy(&Line{}) && !s.last.Before(q.Since) && (q.Until.IsZero() || s.first.Before(q.Until))
}

// attemptKey is "" for a line that is about no attempt. The first release wrote no ID.
func (l *Line) attemptKey() string {
	if l.ID == "" && l.Attempt != "" {
		return l.Home + " " + l.Attempt
	}
	return l.ID
}

// Search calls found with the lines of some logs that a query chooses. The lines of an attempt are chosen together, since one
// names its owner and another its processes. Search also counts the lines that are damaged, as after a full disk.
func Search(paths []string, q *Query, found func(*Line) error) (damaged int, err error) {
	attempts := map[string]*story{}
	_, err = readAll(paths, func(line *Line) error {
		if key := line.attemptKey(); key != "" {
			if attempts[key] == nil {
				attempts[key] = &story{}
			}
			attempts[key].add(q, line)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return readAll(paths, func(line *Line) error {
		s := attempts[line.attemptKey()]
		if s == nil {
			s = &story{}
			s.add(q, line)
		}
		if !s.answers(q) {
			return nil
		}
		return found(line)
	})
}

func readAll(paths []string, visit func(*Line) error) (damaged int, err error) {
	for _, path := range paths {
		count, err := readFile(path, visit)
		if err != nil {
			return 0, fmt.Errorf("cannot search %s: %w", path, err)
		}
		damaged += count
	}
	return damaged, nil
}

func readFile(path string, visit func(*Line) error) (damaged int, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	var text io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		if text, err = gzip.NewReader(file); err != nil {
			return 0, err
		}
	}
	return readLines(text, visit)
}

func readLines(text io.Reader, visit func(*Line) error) (damaged int, err error) {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		var line Line
		if len(strings.TrimSpace(lines.Text())) == 0 {
			continue
		} else if json.Unmarshal(lines.Bytes(), &line) != nil || line.Event == "" {
			damaged++
		} else if err := visit(&line); err != nil {
			return damaged, err
		}
	}
	return damaged, lines.Err()
}
