package notify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/smtp"
	"net/textproto"
	"os"
	"strings"
	"time"

	"forage/internal/site/config"
	"forage/job"
)

// Mail sends the notice through the site's relay.
func Mail(ctx context.Context, settings *config.Notify, notice *Notice) error {
	to := cmp.Or(notice.Email, settings.AddressOf(notice.Owner))
	if err := send(ctx, settings, to, compose(settings.From, to, notice)); err != nil {
		return fmt.Errorf("the relay %s took no mail for %s: %w", settings.Relay, to, err)
	}
	return nil
}

// Refused reports whether the relay has refused a mail for good.
func Refused(err error) bool {
	answer, answered := errors.AsType[*textproto.Error](err)
	return answered && answer.Code >= 550
}

func compose(from, to string, n *Notice) []byte {
	var message bytes.Buffer
	for _, header := range [...][2]string{
		{"From", from},
		{"To", to},
		{"Date", time.Now().Format(time.RFC1123Z)},
		// The encoding also keeps a line break in a job's name from starting a header.
		{"Subject", mime.QEncoding.Encode("utf-8", fmt.Sprintf("Forage job %s (%s) %s", n.ID, n.Name, n.State))},
		{"Message-ID", fmt.Sprintf("<%s.%d.%s>", n.ID, n.EndedAt.UnixMilli(), from)},
		{"Auto-Submitted", "auto-generated"},
		{"MIME-Version", "1.0"},
		{"Content-Type", "text/plain; charset=utf-8"},
		{"Content-Transfer-Encoding", "quoted-printable"},
	} {
		fmt.Fprintf(&message, "%s: %s\r\n", header[0], header[1])
	}
	message.WriteString("\r\n")
	body := quotedprintable.NewWriter(&message)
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
	_ = body.Close() // writing to a buffer cannot fail
	return message.Bytes()
}

func send(ctx context.Context, settings *config.Notify, to string, message []byte) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", settings.Relay)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	host, _, _ := net.SplitHostPort(settings.Relay)
	client, err := smtp.NewClient(conn, host)
	if err != nil {
		return err
	}
	// A relay on this machine seldom has a certificate that could be checked.
	if offered, _ := client.Extension("STARTTLS"); offered && !conn.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() {
		if err := client.StartTLS(&tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}); err != nil {
			return err
		}
	}
	if err := login(client, settings, host); err != nil {
		return err
	}
	if err := cmp.Or(client.Mail(settings.From), client.Rcpt(to)); err != nil {
		return err
	}
	data, err := client.Data()
	if err != nil {
		return err
	}
	_, err = data.Write(message)
	if err = cmp.Or(err, data.Close()); err == nil {
		_ = client.Quit() // the relay has accepted the mail, so a failure here changes nothing
	}
	return err
}

func login(client *smtp.Client, settings *config.Notify, host string) error {
	if settings.User == "" {
		return nil
	}
	password, err := os.ReadFile(settings.PasswordFile)
	if err != nil {
		return err
	}
	return client.Auth(smtp.PlainAuth("", settings.User, strings.TrimSpace(string(password)), host))
}
