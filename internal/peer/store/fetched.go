package store

import (
	"context"
	"sync"
)

// maxUnwrittenMarks bounds the marks that wait to share a transaction.
const maxUnwrittenMarks = 1000

// marks are the tasks whose outputs have been read, and which the table unfetched still lists.
type marks struct {
	mu        sync.Mutex
	unwritten []mark
}

type mark struct {
	seq  int64
	task int
}

// Fetched records that a task's outputs have been read. While a later task of the job is unfetched, the mark changes nothing
// that anyone can see, so it waits to share a transaction. A crash can lose it, and the owner is then warned for nothing.
func (s *Store) Fetched(j *Job, task int) error {
	if !j.Unfetched {
		return nil
	}
	s.marks.mu.Lock()
	defer s.marks.mu.Unlock()
	s.marks.unwritten = append(s.marks.unwritten, mark{j.Seq, task})
	if j.Tasks > 1 && len(s.marks.unwritten) < maxUnwrittenMarks {
		// The last of the table's tasks never waits, so it is unfetched in truth.
		more, _ := s.isTrue(context.Background(), `SELECT EXISTS (SELECT 1 FROM unfetched WHERE job = ? AND task > ?)`, j.Seq, task)
		if more {
			return nil
		}
	}
	return s.writeMarks()
}

func (s *Store) flushMarks() {
	s.marks.mu.Lock()
	defer s.marks.mu.Unlock()
	_ = s.writeMarks() // without them, an owner is at worst warned for nothing
}

// writeMarks forgets the marks even if it fails. The caller must hold their mu.
func (s *Store) writeMarks() error {
	if len(s.marks.unwritten) == 0 {
		return nil
	}
	b, jobs := &batch{writer: &s.writer}, map[int64]bool{}
	for _, m := range s.marks.unwritten {
		b.add(`DELETE FROM unfetched WHERE job = ? AND task = ?`, m.seq, m.task)
		jobs[m.seq] = true
	}
	for seq := range jobs {
		b.add(`UPDATE jobs SET unfetched = EXISTS (SELECT 1 FROM unfetched WHERE job = seq) WHERE seq = ?`, seq)
	}
	s.marks.unwritten = nil
	if b.err != nil {
		return b.err
	}
	return s.transact(b.run)
}
