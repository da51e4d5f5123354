// Package engine is the only holder of a site's scheduler. It tells the scheduler what has happened, stores what
// the scheduler decides, and only then has those decisions carried out.
//
// It has two layers.
//
// A [Core] is synchronous, and has no goroutine or clock. Its caller applies any number of events and then calls
// [Core.Step], which commits the changes and sends the effects out through four interfaces: [Store], [Network],
// [Workers] and [Files]. A peer implements them with SQLite, libp2p, processes and disks. The simulator implements
// them in memory, and so runs this same code.
//
// An [Engine] lets the goroutines of a peer share one Core. It runs the Core on one goroutine, "the loop". All that
// arrives during one commit shares the next, so the busier the site is, the less each event costs.
//
// # The rule for stalls and shutdown
//
// A stall is a time in which the store cannot be written, as when the disk is full. The scheduler is then ahead of
// the store, so the loop stands still and tries the same commit again until it succeeds. Tasks run on meanwhile.
//
//   - An [Event] is a fact, such as a finished task. It is never refused. In a stall it waits its turn, and at
//     shutdown it is dropped, because workers and other sites repeat themselves after a restart.
//   - A request is a method of Engine that returns an error, such as Submit or Explain. If it succeeds, then its
//     change has taken effect, and is stored unless it is a new config. If it fails, then no job, drain or config has changed.
//
// So in a stall a request fails at once with a [StallError], and at shutdown with [ErrStopped]. Only a request whose
// own change is in the stalled commit has to wait, because that change cannot be taken back.
//
// Start reading at core.go, and then engine.go and request.go.
package engine
