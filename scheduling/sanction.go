package scheduling

import (
	"cmp"
	"slices"

	"forage/job"
)

// Sanctions are an admin's orders against particular guests. The caller stores them, and gives them back in Saved.
type Sanctions struct {
	Bans []Ban `cbor:"1,keyasint,omitempty"`
	// Kills are in the order in which they were made.
	Kills []Kill `cbor:"2,keyasint,omitempty"`
	// Reservations are those of other sites in which this one is to have no part, in the order in which they were cancelled.
	Reservations []job.ID `cbor:"3,keyasint,omitempty"`
}

// Ban keeps out the tasks of one user of another site, or of all its users if Owner is empty.
type Ban struct {
	Home  SiteID `cbor:"1,keyasint"`
	Owner string `cbor:"2,keyasint,omitempty"`
	// Reason is what the owner is told. It may be empty.
	Reason string `cbor:"3,keyasint,omitempty"`
	// At, in Unix seconds, and By are only shown.
	At int64  `cbor:"4,keyasint,omitempty"`
	By string `cbor:"5,keyasint,omitempty"`
}

// Kill ends one task of another site, in its present attempt and in any later one here.
type Kill struct {
	Home   SiteID `cbor:"1,keyasint"`
	Job    job.ID `cbor:"2,keyasint"`
	Task   int    `cbor:"3,keyasint,omitempty"`
	Reason string `cbor:"4,keyasint,omitempty"`
}

// Sanction replaces the site's sanctions, and stops the guests that they strike.
func (s *Site) Sanction(now Time, sanctions Sanctions) {
	s.core.now = now
	s.lender.sanctions.set(sanctions)
	s.lender.applyPolicy()
	s.lender.evictor.enforceSanctions()
}

// sanctionTable answers whether a guest is banned or killed, or a reservation cancelled.
type sanctionTable struct {
	*core
	// The keys have only the fields that say whom a sanction strikes, and the values are the reasons.
	bans  map[Ban]string
	kills map[Kill]string
	// cancelled has the reservations that must not be pledged to again, since their homes look for a replacement at once.
	cancelled map[job.ID]bool
}

func (st *sanctionTable) set(sanctions Sanctions) {
	st.bans, st.kills, st.cancelled = map[Ban]string{}, map[Kill]string{}, map[job.ID]bool{}
	for _, id := range sanctions.Reservations {
		st.cancelled[id] = true
	}
	for _, ban := range sanctions.Bans {
		st.bans[Ban{Home: ban.Home, Owner: ban.Owner}] = ban.Reason
	}
	for _, kill := range sanctions.Kills {
		st.kills[Kill{Home: kill.Home, Job: kill.Job, Task: kill.Task}] = kill.Reason
	}
}

func (st *sanctionTable) refusalOf(d *demand) refusal {
	refused := st.banOf(d.borrower.site, &d.shape)
	if d.shape.KeptFor != "" {
		return cmp.Or(refused, st.banOf(origin(&d.shape)))
	}
	return refused
}

func (st *sanctionTable) banOf(site SiteID, shape *job.Shape) refusal {
	if reason, banned := st.bans[Ban{Home: site}]; banned {
		return refusal{CodeBanned, withReason("its admin has banned this site", reason)}
	}
	if reason, banned := st.bans[Ban{Home: site, Owner: shape.Owner}]; banned {
		return refusal{CodeBanned, withReason("its admin has banned the user "+shape.Owner, reason)}
	}
	return refusal{}
}

// outcomeIfKilled returns how every attempt of a killed task ends. That is a failure of the task, so no home binds it again
// unless its job has retries.
func (st *sanctionTable) outcomeIfKilled(home SiteID, id job.AttemptID) (outcome job.Outcome, killed bool) {
	const asAfterSIGKILL = 137
	reason, killed := st.kills[Kill{Home: home, Job: id.Job, Task: id.Task}]
	if !killed {
		return outcome, false
	}
	reason = withReason("killed by the admin of "+st.Name, reason)
	return job.Outcome{Cause: job.CauseJob, ExitCode: asAfterSIGKILL, Reason: reason, Killed: true}, true
}

// withReason adds an admin's own words to a sentence, if there are any.
func withReason(sentence, reason string) string {
	if reason == "" {
		return sentence
	}
	return sentence + ": " + reason
}

// Guest is a task of another site that has a slot here.
type Guest struct {
	Loan
	Phase job.Phase
	// Since is when it got its slot.
	Since Time
	// Stopping says that its worker has been told to end it.
	Stopping bool
}

// Guests lists the other sites' tasks that have slots, the oldest first.
func (s *Site) Guests() []Guest {
	var guests []Guest
	for _, w := range s.lender.workers.all {
		for _, slot := range w.slots {
			if loan := slot.loan; loan != nil && !slot.demand.borrower.own {
				guests = append(guests, Guest{loan.Loan, loan.phase, loan.since, loan.stopping})
			}
		}
	}
	slices.SortStableFunc(guests, func(a, b Guest) int { return cmp.Compare(a.Since, b.Since) })
	return guests
}
