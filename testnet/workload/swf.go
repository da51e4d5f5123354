package workload

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The fields of a Standard Workload Format record that are used, counted from 0.
const (
	fieldSubmit     = 1
	fieldRun        = 3
	fieldProcessors = 4
	fieldRequested  = 7
	fieldLimit      = 8
	fieldStatus     = 10
	fieldUser       = 11
	fieldPartition  = 15
	swfFields       = 18

	maxRunSeconds = 366 * 24 * 3600
)

// swfLog is a log in the Standard Workload Format. Each job's Home is its partition.
type swfLog struct {
	path       string
	jobs       []Job
	submits    []float64 // as written, until the first is known
	processors int       // by the header, or 0
	skipped    []skippedRecords
}

// skippedRecords counts the records that were skipped for one reason, and has the line of the first.
type skippedRecords struct {
	why         string
	count, line int
}

func (l *swfLog) skip(why string, line int) {
	i := slices.IndexFunc(l.skipped, func(s skippedRecords) bool { return s.why == why })
	if i < 0 {
		i, l.skipped = len(l.skipped), append(l.skipped, skippedRecords{why: why, line: line})
	}
	l.skipped[i].count++
}

func (l *swfLog) notes() (notes []string) {
	for _, s := range l.skipped {
		notes = append(notes, fmt.Sprintf("skipped %d of the log's records, first on line %d: %s", s.count, s.line, s.why))
	}
	return notes
}

func readSWFFile(path string) (*swfLog, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the trace: %w", err)
	}
	defer file.Close()
	log, err := readSWF(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	log.path = path
	return log, nil
}

func readSWF(r io.Reader) (_ *swfLog, err error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	}
	log, lines := &swfLog{}, bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Split(anyLineEnd)
	for line := 1; lines.Scan(); line++ {
		text := strings.TrimSpace(lines.Text())
		switch {
		case len(log.jobs) == maxJobs:
			return nil, fmt.Errorf("it has over %d jobs; cut it shorter", maxJobs)
		case text == "" || text == "\x1a": // the end of a DOS file
		case text[0] == ';' || text[0] == '#':
			log.readHeader(text[1:])
		default:
			if why := log.readRecord(text); why != "" {
				log.skip(why, line)
			}
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("it is damaged or not a text file: %w; get a fresh copy", err)
	}
	return log, log.finish()
}

// anyLineEnd is bufio.ScanLines that also takes a lone carriage return.
func anyLineEnd(data []byte, atEOF bool) (advance int, line []byte, err error) {
	for i, b := range data {
		if b == '\n' {
			break
		}
		if b == '\r' && i+1 < len(data) && data[i+1] != '\n' {
			return i + 1, data[:i], nil
		}
	}
	return bufio.ScanLines(data, atEOF)
}

func (l *swfLog) readHeader(text string) {
	name, value, _ := strings.Cut(text, ":")
	name = strings.ToLower(strings.TrimSpace(name))
	n, err := strconv.Atoi(strings.TrimSpace(value))
	if err == nil && n > 0 && n <= maxCores && (name == "maxprocs" || (name == "maxnodes" && l.processors == 0)) {
		l.processors = n
	}
}

// readRecord adds a job, or says why the line is none. The format writes -1 for what is not known.
func (l *swfLog) readRecord(text string) (why string) {
	text, _, _ = strings.Cut(text, ";")
	fields := strings.Fields(text)
	if len(fields) <= fieldProcessors {
		return "it has fewer than 5 fields that spaces or tabs set apart"
	}
	var value [swfFields]float64
	for _, i := range [...]int{
		fieldSubmit, fieldRun, fieldProcessors, fieldRequested, fieldLimit, fieldStatus, fieldUser, fieldPartition,
	} {
		var err error
		value[i] = -1
		if i >= len(fields) {
			continue
		}
		if value[i], err = strconv.ParseFloat(fields[i], 64); err != nil || math.IsNaN(value[i]) || math.Abs(value[i]) > 1e15 {
			return fmt.Sprintf("field %d is not a plain number", i+1)
		}
	}
	cores := value[fieldProcessors]
	if cores <= 0 {
		cores = value[fieldRequested]
	}
	switch status := value[fieldStatus]; {
	case status >= 2 && status <= 4:
		return "it is one part of a checkpointed job, which has a record of its own"
	case value[fieldSubmit] < 0:
		return "its submit time is not known"
	case value[fieldRun] < 0:
		return "its run time is not known"
	case cores <= 0:
		return "its number of processors is not known"
	case value[fieldRun] > maxRunSeconds || cores > maxCores:
		return "it runs for over a year, or on over a million processors"
	}
	l.submits = append(l.submits, value[fieldSubmit])
	l.jobs = append(l.jobs, Job{
		Run: seconds(value[fieldRun]), Cores: int(math.Ceil(cores)), Owner: int(value[fieldUser]), Home: int(value[fieldPartition]),
		// A job that outran its request, or made none, counts as having asked for its run time.
		Limit: seconds(max(min(value[fieldLimit], maxRunSeconds), value[fieldRun], 1)),
	})
	return ""
}

// finish counts time from the first job, and puts the jobs in order.
func (l *swfLog) finish() error {
	if len(l.jobs) == 0 {
		return errors.New("it has no usable job" + strings.Join(append([]string{""}, l.notes()...), "; ") +
			"; a trace is a log in the Standard Workload Format")
	}
	first := slices.Min(l.submits)
	if slices.Max(l.submits)-first > maxSpan.Seconds() {
		return errors.New("its submit times span over 50 years; they must all be seconds from one start")
	}
	for i := range l.jobs {
		l.jobs[i].Submit = seconds(l.submits[i] - first)
	}
	l.submits = nil
	sortBySubmit(l.jobs)
	return nil
}
