package roster

import (
	"context"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"forage/identity"
	"forage/internal/clock"
	"forage/internal/peer/audit"
	"forage/internal/peer/store"
	"forage/internal/words"
	"forage/scheduling"
)

const (
	// theCharter has an entry like a member's, with the charter's digest in the place of a key.
	theCharter scheduling.SiteID = "charter"
	// newsFor is how long a newcomer is named in the site's status.
	newsFor = 7 * 24 * time.Hour
)

// item is one thing that the admin is told.
type item struct {
	line audit.Line
	text string
}

// Watch announces each change of the federation, until ctx ends.
func (r *Roster) Watch(ctx context.Context, changed clock.Wakeup) {
	for {
		r.mu.Lock()
		err := r.announce()
		r.mu.Unlock()
		var retry <-chan time.Time
		if err != nil {
			r.Log.Warn("cannot record a change of the members", "error", err)
			retry = time.After(time.Minute)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-retry:
		}
	}
}

// announce tells of what differs from the stored roster: in the peer's log, in the audit log and by mail. The caller must
// hold mu.
func (r *Roster) announce() error {
	changed, news := r.differences()
	if len(changed) == 0 {
		return nil
	}
	var bulletin *store.Bulletin
	var texts []string
	for _, item := range news {
		texts = append(texts, item.text)
	}
	if len(news) > 0 && r.Settings.Current().Notify.Admin != "" {
		bulletin = &store.Bulletin{Subject: words.Count(len(news), "change") + " in the federation", Body: strings.Join(texts, "\n\n")}
	}
	if err := r.save(changed, bulletin); err != nil {
		return err
	}
	for _, item := range news {
		r.Log.Info(item.text)
		r.Audit.Record(item.line)
	}
	r.Announced()
	if _, isNew := changed[theCharter]; isNew {
		r.Reapproved(r.Self) // a new founder only adds approvals, so no other site has to be looked at
	}
	return nil
}

func (r *Roster) differences() (changed map[scheduling.SiteID]store.Acquaintance, news []item) {
	changed = map[scheduling.SiteID]store.Acquaintance{}
	note := func(site scheduling.SiteID, key string) (isNew, differs bool) {
		entry := r.entry(site)
		isNew, differs = entry.HeardAt.IsZero(), entry.Key != key || entry.HeardAt.IsZero()
		if isNew {
			entry.HeardAt = time.Now()
		}
		if differs {
			entry.Key = key
			changed[site] = entry
		}
		return isNew, differs
	}
	for _, l := range r.Federation.Lineages() {
		site, key := siteID(l.Member()), l.Member().ID.String()
		line := audit.Line{Site: r.Federation.Name(site), SiteID: string(site), Key: key}
		switch isNew, differs := note(site, key); {
		case isNew:
			line.Event, line.By = audit.MemberJoined, r.InviterOf(l)
			text := fmt.Sprintf("%s is a new member; %s", line.Site, r.describeInviter(l))
			if r.Unapproved(site) != "" {
				text += fmt.Sprintf(". No job or file goes there before `forage members approve %s`", line.Site)
			}
			news = append(news, item{line, text})
		case differs:
			line.Event = audit.KeyReplaced
			news = append(news, item{line, fmt.Sprintf("%s has replaced its key, and now has %s", line.Site, key)})
		}
	}
	charter := r.Federation.Charter()
	if _, differs := note(theCharter, hex.EncodeToString(charter.Digest())); differs {
		news = append(news, r.describeCharter(charter))
	}
	return changed, news
}

func (r *Roster) describeCharter(charter *identity.Charter) item {
	founder := scheduling.SiteID(charter.FounderSite().String())
	var quorum []string
	for _, l := range r.Federation.Lineages() {
		if charter.InQuorum(l) {
			quorum = append(quorum, r.Federation.Name(siteID(l.Member())))
		}
	}
	name, terms := r.Federation.Name(founder), "there is no quorum"
	if _, needed := charter.Quorum(); needed > 0 {
		terms = fmt.Sprintf("the quorum is any %d of %s", needed, strings.Join(quorum, ", "))
	}
	terms = fmt.Sprintf("the founder is %s, whose invitees need no approval, and %s", name, terms)
	line := audit.Line{Event: audit.CharterChanged, Site: name, SiteID: string(founder), Reason: &terms}
	return item{line, "the charter has changed: " + terms}
}

// News names the members that await approval, and those that have lately joined.
func (r *Roster) News() (news []string) {
	const most = 5
	began, others := r.entry(r.Self).HeardAt, 0
	for _, l := range r.Federation.Lineages() {
		site := siteID(l.Member())
		entry, text := r.entry(site), ""
		if reason := r.Unapproved(site); reason != "" && entry.Approval == nil {
			text = fmt.Sprintf("%s gets no jobs: %s", r.Federation.Name(site), reason)
		} else if entry.HeardAt.After(began) && time.Since(entry.HeardAt) < newsFor {
			text = fmt.Sprintf("%s is a new member; %s", r.Federation.Name(site), r.describeInviter(l))
		}
		if text != "" && len(news) < most {
			news = append(news, text)
		} else if text != "" {
			others++
		}
	}
	if others > 0 {
		news = append(news, fmt.Sprintf("`forage members` lists %d more", others))
	}
	return news
}
