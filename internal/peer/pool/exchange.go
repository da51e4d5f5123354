package pool

import (
	"context"
	"errors"
	"fmt"

	"forage/internal/task/questions"
	"forage/internal/task/workerwire"
	"forage/job"
)

var (
	// ErrNoAttempt says that no worker has an attempt: it has not reached one, or is released.
	ErrNoAttempt = errors.New("no worker holds the attempt")
	// ErrWorkerDown says that the worker that has an attempt is out of reach for now.
	ErrWorkerDown = errors.New("the task's worker is not connected; try again shortly")
)

// ReadLog returns the next part of a log, from offset on, and whether the log ends with it. With
// wait, it returns only when there is data or the log has ended, and rides out a lost link.
func (p *Pool) ReadLog(
	ctx context.Context, id job.AttemptID, stream job.Stream, offset int64, wait bool,
) (data []byte, ended bool, err error) {
	if offset < 0 || stream != job.Stdout && stream != job.Stderr {
		return nil, false, fmt.Errorf("no log has a stream %d with an offset %d", stream, offset)
	}
	for {
		report, err := p.exchange(ctx, id, wait, func(number uint64) workerwire.Order {
			return workerwire.Order{Read: &workerwire.Read{Number: number, Attempt: id, Stream: stream, Offset: offset, Wait: wait}}
		})
		switch {
		case err == nil && (report.Log == nil || report.Log.Missing):
			return nil, false, ErrNoAttempt
		case err == nil:
			return report.Log.Data, report.Log.Ended, nil
		case !wait || !errors.Is(err, ErrWorkerDown) || p.ctx.Err() != nil:
			return nil, false, err
		}
	}
}

// exchange sends a numbered order once, and returns its answer. If the link is down it returns ErrWorkerDown. With wait
// it does so only when the link is back, so that the caller can try again at once.
func (p *Pool) exchange(
	ctx context.Context, id job.AttemptID, wait bool, order func(number uint64) workerwire.Order,
) (*workerwire.Report, error) {
	answer := make(chan *workerwire.Report, 1)
	p.mu.Lock()
	a := p.attempts[id]
	if a == nil {
		p.mu.Unlock()
		return nil, ErrNoAttempt
	}
	l, changed := a.worker.link, a.worker.linked
	if l != nil {
		p.lastRead++
		l.reads[p.lastRead], changed = answer, l.lost
		l.send(order(p.lastRead))
		defer p.abandonRead(l, p.lastRead)
	}
	p.mu.Unlock()

	if l != nil || wait {
		select {
		case report := <-answer:
			return report, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-changed:
		case <-p.ctx.Done():
		}
	}
	return nil, ErrWorkerDown
}

func (p *Pool) answer(l *link, number uint64, report *workerwire.Report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if answer := l.reads[number]; answer != nil {
		delete(l.reads, number)
		answer <- report
	}
}

func (p *Pool) abandonRead(l *link, number uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.reads[number] != nil {
		delete(l.reads, number)
		l.send(workerwire.Order{Abandon: number})
	}
}

// Ask puts an owner's question to a running task's worker, once.
func (p *Pool) Ask(ctx context.Context, question *questions.Question) (questions.Answer, error) {
	report, err := p.exchange(ctx, question.Attempt, false, func(number uint64) workerwire.Order {
		return workerwire.Order{Ask: &workerwire.Ask{Number: number, Question: *question}}
	})
	switch {
	case errors.Is(err, ErrNoAttempt) || err == nil && report.Answer == nil:
		return questions.Answer{NotRunning: true}, nil
	case err != nil:
		return questions.Answer{}, err
	}
	return *report.Answer, nil
}
