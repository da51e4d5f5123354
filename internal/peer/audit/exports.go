package audit

import (
	"cmp"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"forage/internal/words"
	"forage/job"
	"forage/scheduling"
)

// handout is something that another site has been let read: a file by its CID, or a job's mount by its path.
type handout struct {
	site       scheduling.SiteID
	user, what string
	job        job.ID
}

// recent remembers when the latest handouts were recorded.
type recent struct {
	at *lru.Cache[handout, time.Time]
}

func newRecent() *recent {
	at, _ := lru.New[handout, time.Time](4096) // the size is valid
	return &recent{at}
}

// isNews reports true for a handout at most once an hour.
func (r *recent) isNews(h handout) bool {
	if last, known := r.at.Get(h); known && time.Since(last) < time.Hour {
		return false
	}
	r.at.Add(h, time.Now())
	return true
}

func (l *Log) toSite(event Event, site scheduling.SiteID, owner string) Line {
	line := Line{Event: event, Site: l.names.Name(site), SiteID: string(site)}
	if owner != "" {
		line.User = words.UserAt(owner, l.names.Name(l.self))
	}
	return line
}

func (l *Log) sent(export scheduling.Export) Line {
	spec := &export.Job.Spec
	line := l.toSite(SentJob, export.Lender, export.Job.Shape.Owner)
	line.Job, line.Command, line.Secrets = string(export.Job.ID), describeCommand(spec.Command), spec.Secrets
	for _, input := range spec.Inputs {
		line.Inputs = append(line.Inputs, Input{Path: cmp.Or(input.URL, input.Source, input.Path), CID: input.CID, Size: input.Size})
	}
	for _, m := range spec.Mounts {
		line.Mounts = append(line.Mounts, describeMount(&m))
	}
	return line
}

func describeMount(m *job.Mount) string {
	if m.Writable {
		return m.Path + ":rw"
	}
	return m.Path
}

// SendingFile records that another site may have a file of one of this site's users, for a job or by a share.
func (l *Log) SendingFile(site scheduling.SiteID, owner, cid string) {
	if site != l.self && l.handedOut.isNews(handout{site: site, user: owner, what: cid}) {
		line := l.toSite(SentFile, site, owner)
		line.CID = cid
		l.Record(line)
	}
}

// ReadingMount records that a lender reads from one of a job's mounts.
func (l *Log) ReadingMount(lender scheduling.SiteID, owner string, id job.ID, m *job.Mount) {
	if lender != l.self && l.handedOut.isNews(handout{site: lender, job: id, what: m.Path}) {
		line := l.toSite(ReadMount, lender, owner)
		line.Job, line.Mounts = string(id), []string{describeMount(m)}
		l.Record(line)
	}
}
