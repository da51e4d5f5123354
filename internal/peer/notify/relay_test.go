package notify

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"forage/internal/site/config"
)

// loginInbox takes mail only after a login by the mechanism LOGIN.
type loginInbox struct {
	*inbox
	answers []string
}

func (*loginInbox) AuthMechanisms() []string           { return []string{"LOGIN", "XOAUTH2"} }
func (l *loginInbox) Auth(string) (sasl.Server, error) { return l, nil }

func (l *loginInbox) Next(answer []byte) (challenge []byte, done bool, err error) {
	if answer != nil {
		l.answers = append(l.answers, string(answer))
	}
	if len(l.answers) < 2 {
		return []byte([]string{"Username:", "Password:"}[len(l.answers)]), false, nil
	}
	if l.answers[1] != "sesame" {
		return nil, true, smtp.ErrAuthFailed
	}
	return nil, true, nil
}

func (l *loginInbox) Mail(string, *smtp.MailOptions) error {
	if strings.Join(l.answers, " ") != "forage sesame" {
		return &smtp.SMTPError{Code: 530, Message: "log in first"}
	}
	return nil
}

// listenWithTLS has a certificate that the test's process trusts, on what then counts as port 465.
func listenWithTLS(t *testing.T) net.Listener {
	web := httptest.NewTLSServer(nil)
	web.Close()
	t.Setenv("SSL_CERT_FILE", fileWith(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw})))
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: web.TLS.Certificates})
	if err != nil {
		t.Fatal(err)
	}
	before := implicitTLSPort
	t.Cleanup(func() { implicitTLSPort = before })
	_, implicitTLSPort, _ = net.SplitHostPort(listener.Addr().String())
	return listener
}

func fileWith(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestMailPassesARelayThatWantsTLSAtOnceAFullNameAndALogin(t *testing.T) {
	listener, box := listenWithTLS(t), &inbox{make(chan string, 1), make(chan string, 1)}
	relay := smtp.NewServer(smtp.BackendFunc(func(conn *smtp.Conn) (smtp.Session, error) {
		if !strings.Contains(conn.Hostname(), ".") {
			return nil, &smtp.SMTPError{Code: 504, Message: "need a fully qualified name"}
		}
		return &loginInbox{inbox: box}, nil
	}))
	go func() { _ = relay.Serve(listener) }()
	defer relay.Close()

	settings := &config.Notify{
		Relay: listener.Addr().String(), From: "forage@example.org", User: "forage", PasswordFile: fileWith(t, []byte("sesame\n")),
	}
	message := []byte("Subject: test\r\n\r\nbody\r\n")
	if err := send(t.Context(), settings, "ann@example.org", message); err != nil {
		t.Fatal(err)
	}
	if to, text := <-box.to, <-box.mail; to != "ann@example.org" || text != string(message) {
		t.Fatal(to, text)
	}
	settings.PasswordFile = fileWith(t, []byte("barley\n"))
	if err := send(t.Context(), settings, "ann@example.org", message); !errors.Is(err, errLogin) || Refused(err) {
		t.Fatalf("a wrong password is taken as %v", err)
	}
	settings.Hello = "short"
	if err := send(t.Context(), settings, "ann@example.org", message); !Refused(err) {
		t.Fatalf("a refused greeting is taken as %v", err)
	}
}
