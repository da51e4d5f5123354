package srun

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// streams holds the standard input, output and error of each copy, by rank.
type streams struct {
	in       []io.Reader
	out, err []io.Writer

	pipes    map[int]*os.File // the ends that copies read from
	files    map[string]*os.File
	labelled []*labelled
	turn     sync.Mutex // keeps labelled lines whole
}

func (s *step) openStreams(copies int, stdin io.Reader, stdout, stderr io.Writer) (*streams, error) {
	all := &streams{in: make([]io.Reader, copies), pipes: map[int]*os.File{}, files: map[string]*os.File{}}
	for rank := range copies {
		out, err := all.output(s, s.output, rank, stdout)
		if err != nil {
			return nil, err
		}
		complaints, err := all.output(s, cmp.Or(s.errors, s.output), rank, stderr)
		if err != nil {
			return nil, err
		}
		all.out, all.err = append(all.out, out), append(all.err, complaints)
	}
	return all, all.input(s, s.input, stdin)
}

func (all *streams) output(s *step, pattern string, rank int, to io.Writer) (io.Writer, error) {
	switch name := s.expand(pattern, rank); {
	case pattern == "none":
		return io.Discard, nil
	case pattern == "" || pattern == "all":
	case all.files[name] != nil:
		to = all.files[name]
	default:
		flag := os.O_WRONLY | os.O_CREATE | os.O_APPEND
		if !s.appends {
			flag |= os.O_TRUNC
		}
		f, err := os.OpenFile(name, flag, 0o644)
		if err != nil {
			return nil, err
		}
		all.files[name], to = f, f
	}
	if !s.label {
		return to, nil
	}
	l := &labelled{label: fmt.Sprintf("%*d: ", len(strconv.Itoa(s.ranks-1)), rank), to: to, turn: &all.turn}
	all.labelled = append(all.labelled, l)
	return l, nil
}

// input gives every copy the same bytes, as Slurm does.
func (all *streams) input(s *step, from string, stdin io.Reader) error {
	only, notNumber := strconv.Atoi(from)
	switch {
	case from == "none":
	case notNumber == nil && only >= 0 && only < len(all.in):
		all.in[only] = stdin
	case from != "all":
		for rank := range all.in {
			f, err := os.Open(s.expand(from, rank))
			if err != nil {
				return err
			}
			all.in[rank], all.pipes[rank] = f, f
		}
	case len(all.in) == 1:
		all.in[0] = stdin
	default:
		var writers []*os.File
		for rank := range all.in {
			r, w, err := os.Pipe()
			if err != nil {
				return err
			}
			all.in[rank], all.pipes[rank], writers = r, r, append(writers, w)
		}
		go broadcast(stdin, writers)
	}
	return nil
}

func broadcast(from io.Reader, writers []*os.File) {
	buffer := make([]byte, 32<<10)
	for err := error(nil); err == nil && len(writers) > 0; {
		var n int
		n, err = from.Read(buffer)
		writers = slices.DeleteFunc(writers, func(w *os.File) bool {
			_, gone := w.Write(buffer[:n])
			if gone != nil || err != nil {
				_ = w.Close()
			}
			return gone != nil
		})
	}
}

// started closes srun's own end of a copy's input, once the copy has inherited it.
func (all *streams) started(rank int) {
	if f := all.pipes[rank]; f != nil {
		_ = f.Close()
	}
}

func (all *streams) close() {
	for _, l := range all.labelled {
		if len(l.line) > 0 {
			_, _ = l.Write([]byte("\n"))
		}
	}
	for _, f := range all.files {
		_ = f.Close()
	}
}

var placeholder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`%(\d?)([AaJjNnstux%])`) })

// expand fills in Slurm's patterns for file names.
func (s *step) expand(pattern string, rank int) string {
	return placeholder().ReplaceAllStringFunc(pattern, func(match string) string {
		id := cmp.Or(os.Getenv("SLURM_JOB_ID"), os.Getenv("FORAGE_JOB"))
		host, _ := os.Hostname()
		value := map[byte]string{
			'A': cmp.Or(os.Getenv("SLURM_ARRAY_JOB_ID"), id), 'a': os.Getenv("FORAGE_TASK"), 'j': id,
			'J': id + "." + strconv.Itoa(s.number),
			's': strconv.Itoa(s.number), 'N': host, 'n': "0", 't': strconv.Itoa(rank), 'u': os.Getenv("USER"),
			'x': os.Getenv("SLURM_JOB_NAME"), '%': "%",
		}[match[len(match)-1]]
		width, _ := strconv.Atoi(match[1 : len(match)-1])
		return strings.Repeat("0", max(width-len(value), 0)) + value
	})
}

// labelled puts a copy's rank before each of its lines.
type labelled struct {
	label string
	to    io.Writer
	turn  *sync.Mutex
	line  []byte
}

func (l *labelled) Write(p []byte) (int, error) {
	const longest = 1 << 20
	l.turn.Lock()
	defer l.turn.Unlock()
	for part := range bytes.Lines(p) {
		l.line = append(l.line, part...)
		if part[len(part)-1] == '\n' || len(l.line) > longest {
			if _, err := l.to.Write(append([]byte(l.label), l.line...)); err != nil {
				return 0, err
			}
			l.line = l.line[:0]
		}
	}
	return len(p), nil
}
