package audit

import "time"

// Event is what a line tells of.
type Event string

// The events on this site's nodes.
const (
	Started Event = "start" // a guest
	// StartedOwn is a task of this site's own that runs under another account than its owner's.
	StartedOwn Event = "start-own"
	Traced     Event = "trace"
	Entered    Event = "exec"
	Ended      Event = "end"
)

// The events by which something leaves the site.
const (
	SentJob   Event = "job-sent"
	SentFile  Event = "file-sent"
	ReadMount Event = "mount-read"
)

// The events of the admin and of the federation.
const (
	Killed         Event = "kill"
	Banned         Event = "ban"
	Unbanned       Event = "unban"
	Drained        Event = "drain"
	Resumed        Event = "resume"
	Approved       Event = "approve"
	Unapproved     Event = "unapprove"
	Revoked        Event = "revoke"
	MemberJoined   Event = "member"
	KeyReplaced    Event = "new-key"
	CharterChanged Event = "charter"
)

// Line is one event. docs/guests.md says which fields each event has.
type Line struct {
	Time  time.Time `json:"time"`
	Level string    `json:"level"`
	Event Event     `json:"msg"`

	// User is user@site. The fields that the first release wrote keep their order, for those who search the log as text.
	User    string `json:"user,omitempty"`
	Home    string `json:"home,omitempty"`
	Attempt string `json:"attempt,omitempty"`
	Worker  string `json:"worker,omitempty"`

	Account string `json:"account,omitempty"`
	Cores   int    `json:"cores,omitempty"`
	Command string `json:"command,omitempty"`

	Cause    string  `json:"cause,omitempty"`
	ExitCode *int    `json:"exit_code,omitempty"`
	Reason   *string `json:"reason,omitempty"`

	// ID joins the lines of one attempt here.
	ID       string `json:"id,omitempty"`
	Node     string `json:"node,omitempty"`
	BatchJob string `json:"batch_job,omitempty"`
	PIDs     []int  `json:"pids,omitempty"`
	Script   string `json:"script,omitempty"`
	SHA256   string `json:"sha256,omitempty"`

	// Site is the other site: the one that something has gone to, or that an order is about.
	Site    string   `json:"site,omitempty"`
	SiteID  string   `json:"site_id,omitempty"`
	Job     string   `json:"job,omitempty"`
	Inputs  []Input  `json:"inputs,omitempty"`
	Mounts  []string `json:"mounts,omitempty"`
	Secrets []string `json:"secrets,omitempty"`
	CID     string   `json:"cid,omitempty"`

	// By is the admin's account, or the site that has invited a member.
	By  string `json:"by,omitempty"`
	Key string `json:"key,omitempty"`
}

// Input is a file or folder that a job has taken along.
type Input struct {
	// Path is the submitter's own, if that is known.
	Path string `json:"path"`
	CID  string `json:"cid,omitempty"`
	Size int64  `json:"size_bytes,omitempty"`
}
