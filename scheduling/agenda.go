package scheduling

// agenda is the work that the lender has put off until the flush, so that many events share one round of
// serving. Any part may add to it, and lender.serve does the work.
type agenda struct {
	due bool // something has changed that may let a ticket be served
	// owed lists the requests that are owed an answer. An offer made meanwhile cancels the debt.
	owed []*request
}

func (a *agenda) serveAgain()   { a.due = true }
func (a *agenda) beginServing() { a.due = false }

// oweAnswer has a request's home told of its status after the next round of serving.
func (a *agenda) oweAnswer(r *request) {
	if !r.owedAnswer {
		r.owedAnswer = true
		a.owed = append(a.owed, r)
	}
}

// payAnswers calls answer for each request that is still owed one.
func (a *agenda) payAnswers(answer func(*request)) {
	for _, r := range a.owed {
		if r.owedAnswer {
			r.owedAnswer = false
			answer(r)
		}
	}
	clear(a.owed)
	a.owed = a.owed[:0]
}
