package notify

import (
	"io"
	"mime"
	"net"
	"net/mail"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-smtp"

	"forage/api"
	"forage/internal/site/config"
	"forage/job"
)

// inbox is a relay's one session. It knows no user called stranger.
type inbox struct {
	to   chan string
	mail chan string
}

func (*inbox) Mail(string, *smtp.MailOptions) error { return nil }
func (*inbox) Reset()                               {}
func (*inbox) Logout() error                        { return nil }

func (i *inbox) Rcpt(to string, _ *smtp.RcptOptions) error {
	if strings.HasPrefix(to, "stranger@") {
		return &smtp.SMTPError{Code: 550, Message: "no such user"}
	}
	i.to <- to
	return nil
}

func (i *inbox) Data(r io.Reader) error {
	text, err := io.ReadAll(r)
	i.mail <- string(text)
	return err
}

func TestMailReachesTheOwnerAndANameStaysText(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	box := &inbox{make(chan string, 1), make(chan string, 1)}
	relay := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return box, nil }))
	go func() { _ = relay.Serve(listener) }()
	defer relay.Close()

	settings := &config.Notify{Relay: listener.Addr().String(), From: "forage@example.org"}
	const name = "größe\r\nBcc: other@example.org"
	notice := &Notice{Job: api.Job{
		ID: "abc", Name: name, Owner: "user", State: job.Failed, SubmittedAt: time.Now(), EndedAt: new(time.Now()),
		Tasks: api.TaskCounts{Total: 100, Succeeded: 98, Failed: 2},
	}}
	if err := Mail(t.Context(), settings, notice); err != nil {
		t.Fatal(err)
	}
	text := <-box.mail
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	subject, _ := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
	if <-box.to != "user@example.org" || subject != "Forage job abc ("+name+") failed" || message.Header.Get("Bcc") != "" ||
		!strings.Contains(text, "98 succeeded, 2 failed") {
		t.Fatal(text)
	}

	notice.Email = "stranger@example.org"
	if err := Mail(t.Context(), settings, notice); !Refused(err) {
		t.Fatalf("a refusal for good is taken as %v", err)
	}
	relay.Close()
	if err := Mail(t.Context(), settings, notice); err == nil || Refused(err) {
		t.Fatalf("a relay that is down is taken as %v", err)
	}
}
