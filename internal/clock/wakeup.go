package clock

// Wakeup tells one goroutine that there is work to look at. That goroutine receives from it, usually in a select.
// A wake-up is never lost, but all those that come before the goroutine next looks count as one.
type Wakeup chan struct{}

// NewWakeup returns a Wakeup that has not been woken.
func NewWakeup() Wakeup { return make(Wakeup, 1) }

// Wake never blocks, and any goroutine may call it.
func (w Wakeup) Wake() {
	select {
	case w <- struct{}{}:
	default:
	}
}
