package notify

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"mime"
	"mime/quotedprintable"
	"strings"
	"time"

	"forage/internal/site/config"
	"forage/job"
)

// Mail sends the notice through the site's relay.
func Mail(ctx context.Context, settings *config.Notify, notice *Notice) error {
	to := cmp.Or(notice.Email, settings.AddressOf(notice.Owner))
	subject := fmt.Sprintf("Forage job %s (%s) %s", notice.ID, notice.Name, notice.State)
	return post(ctx, settings,
		&letter{to, subject, fmt.Sprintf("%s.%d", notice.ID, notice.EndedAt.UnixMilli()), describeEnd(notice)})
}

// letter is one mail. Its id is the same each time that it is tried.
type letter struct{ to, subject, id, body string }

func post(ctx context.Context, settings *config.Notify, l *letter) error {
	if err := send(ctx, settings, l.to, compose(settings.From, l)); err != nil {
		return fmt.Errorf("the relay %s took no mail for %s: %w", settings.Relay, l.to, err)
	}
	return nil
}

func compose(from string, l *letter) []byte {
	var message bytes.Buffer
	for _, header := range [...][2]string{
		{"From", from},
		{"To", l.to},
		{"Date", time.Now().Format(time.RFC1123Z)},
		// The encoding also keeps a line break in a job's name from starting a header.
		{"Subject", mime.QEncoding.Encode("utf-8", l.subject)},
		{"Message-ID", fmt.Sprintf("<%s.%s>", l.id, from)},
		{"Auto-Submitted", "auto-generated"},
		{"MIME-Version", "1.0"},
		{"Content-Type", "text/plain; charset=utf-8"},
		{"Content-Transfer-Encoding", "quoted-printable"},
	} {
		fmt.Fprintf(&message, "%s: %s\r\n", header[0], header[1])
	}
	message.WriteString("\r\n")
	body := quotedprintable.NewWriter(&message)
	fmt.Fprint(body, l.body)
	_ = body.Close() // writing to a buffer cannot fail
	return message.Bytes()
}

func describeEnd(n *Notice) string {
	body := new(strings.Builder)
	fmt.Fprintf(body, "Job %s (%s) at %s has ended: %s, %s after it was submitted.\n\n",
		n.ID, n.Name, n.Home, n.State, job.FormatDuration(n.EndedAt.Sub(n.SubmittedAt).Round(time.Second)))
	if t := n.Tasks; t.Total > 1 {
		fmt.Fprintf(body, "Of %d, %d succeeded, %d failed and %d were cancelled.\n", t.Total, t.Succeeded, t.Failed, t.Cancelled)
	}
	if n.State == job.Failed && n.ExitCode != nil {
		fmt.Fprintf(body, "Exit code: %d\n", *n.ExitCode)
	}
	for _, line := range [...][2]string{{"Reason", n.Reason}, {"Warning", n.Warning}} {
		if line[1] != "" {
			fmt.Fprintf(body, "%s: %s\n", line[0], line[1])
		}
	}
	fmt.Fprintf(body, "`forage show %s` has its history.\n", n.ID)
	return body.String()
}
