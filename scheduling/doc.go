// Package scheduling makes every decision of a Forage site, as a home and as a lender.
//
// It has no I/O, clock, goroutine or lock. The caller tells a [Site] what happened, then calls Flush and
// carries out the [Output], so the peer and the simulator run the very same code:
//
//	site.Receive(now, from, message) // or Submit, Finished, ...: any number of events
//	out := site.Flush(now)
//	store(out.Changes)               // durably, and first
//	send(out.Send); start(out.Start); ...
//	wakeAt(site.NextFlush())
//
// Equal events, times and random numbers give equal outputs. So the order of random draws, and the order in
// which timers are set, are part of the behaviour, and no output may depend on the order of a map.
//
// # The model
//
// Every site has two sides. Its home owns the jobs that its users submit. Its lender hands out the slots of its
// workers. The two sides speak only by [Message], even within one site. A task of another site is a guest.
//
// A home sends a Ticket to a few lenders, to ask for slots of one shape. A lender that has free slots reserves them
// and sends an Offer. The home answers with a Bind, which carries the tasks. The lender sends a Result for each,
// and the home an Ack. Each side has its own records of this:
//
//	what                 at the home   at the lender
//	the other site       contact       borrower
//	work of one shape    queue         demand
//	a ticket             ticket        request
//	a bound task         attempt       loan
//
// To follow one job, read loader.go (submit), ask.go, admission.go, allocator.go, bind.go, intake.go, runner.go,
// attempt.go and result.go, in that order. site.go has the events and Flush.
//
// # The parts
//
// Each side is made of parts, which newHome and newLender put together. A part has its own state, and a field for
// each other part that it calls. No part knows its side, and no two parts call each other, except through a timer.
// All parts embed the core, which has the settings, the time and the output. Where several parts keep fields in
// one record, such as a queue, the record's comments say whose each is.
//
// The parts of the home (home.go) are:
//
//	members            members.go, check.go      which sites may have a job, and could run it
//	contactTable       contact.go                what is known of each lender first-hand
//	reservationTable   reservation.go            open reservations, and what to store of them
//	reservationSearch  reservationsearch.go      which lenders a reservation gets
//	replicaTable       replica.go, pace.go       where large inputs are, and what a copy costs
//	queueTable         queue.go                  waiting tasks, by shape
//	candidateFinder    candidates.go, weight.go  which lenders to draw from
//	allotter           allot.go                  how many workers each batch system is to start
//	ticketSender       ticket.go, starting.go    tickets and their answers
//	seatTable          seats.go                  which queues may ask other sites
//	musterer           musterer.go               when a gang gathers slots, and its binding
//	scout              scout.go, queued.go       tickets for lenders that have room now
//	saverChoice        savers.go                 which lenders save room for a blocked queue
//	asker              ask.go                    when to ask, and how many lenders
//	jobTable           jobs.go, lot.go           open jobs and tasks, and what to store of them
//	                   turns.go                  which of a workflow's pausing jobs may run
//	workflows          workflow.go               ends, cancellations, and jobs that await others
//	checkpointTracker  checkpoint.go             each task's saved state
//	resultTracker      result.go                 results, retries and deliveries
//	doubtJudge         doubt.go                  failures that may come from a site's missing software
//	lossJudge          leftoutputs.go            jobs whose inputs were left at a lender, and are gone
//	grower             grow.go                   more memory for tasks that run out
//	pauseTracker       pause.go                  tasks that wait for their own jobs without a slot
//	gangJudge          gang.go                   what becomes of a gang when a round ends
//	reservationTracker reservationtracker.go     lost lenders of reservations, and their ends
//	keeping            kept.go                   jobs that are kept for other sites
//	steering           steer.go                  holds, amendments, and tasks that are cancelled alone
//	recaller           recall.go                 tasks whose inputs are slow to reach their lender
//	distrustJudge      distrust.go               lenders that are broken
//	attemptTracker     attempt.go                reports and results from lenders
//	binder             bind.go                   which tasks go to an offer
//	gangPulser         gang.go                   the word to start, leases, and silent tasks of a gang
//	watchdog           watchdog.go               lost messages and silent lenders
//	jobLoader          loader.go, retry.go       submit, restart and retry
//	explainer          explain.go, prospect.go   why a job waits, and for how long
//
// The parts of the lender (lender.go) are:
//
//	agenda             agenda.go                 work that is put off until the flush
//	stock              stock.go                  large inputs that are fetched ahead, and room in the cache
//	workerTable        worker.go                 workers and their slots
//	                   workstation.go            workers whose owners come and go
//	machineHealth      health.go                 machines that are set aside
//	calendar           calendar.go               what pledges leave of a worker or a cap
//	closureWatch       closure.go                whether the site lends at all just now
//	accountLeases      accounts.go               which account a guest runs as
//	sanctionTable      sanction.go               the guests that the admin has banned or killed
//	budgetTable        budget.go                 the hours that guests may still use
//	gate               policy.go, caps.go        the admin's rules and caps
//	borrowerTable      borrower.go               homes and their demands
//	fairShare          share.go                  the order of serving
//	savings            saving.go, forecast.go    room that is saved for a blocked task
//	pilotTrouble       pilottrouble.go           pilots that fail
//	                   pilotrefusal.go           pilots that are refused
//	                   pilotstall.go             pilots that wait beside idle nodes
//	pilotFleet         pilot.go, vacancy.go      workers from a batch system, and its idle nodes
//	                   pilotsighting.go          what the batch system says of each
//	                   pilottenancy.go           which tasks each may run, and when it empties
//	pilotPlanner       pilotplan.go, route.go    which pilots to launch, and on which routes
//	                   pilotsize.go              their size and time
//	                   pilotqueue.go             those that wait for busy nodes
//	backfill           backfill.go               which worker gives a slot
//	offerTable         offer.go                  open offers
//	requestTable       request.go                accepted tickets
//	musterTable        muster.go                 slots that are set aside for gangs
//	openingFinder      opening.go                what could be pledged, and when
//	admission          admission.go              which tickets to accept
//	loanTable          loan.go                   loans, and what to store of them
//	pipeline           pipeline.go               short tasks that are taken ahead of their slots
//	runner             runner.go                 tasks on workers
//	intake             intake.go                 tasks as they arrive
//	pledgeTracker      pledge.go                 the parts of reservations that are here
//	evictor            evict.go                  which guests must go
//	reporter           reporter.go               renewals and repeated results
//	allocator          allocator.go              who is given the free slots
package scheduling
