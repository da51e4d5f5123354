package notify

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/smtp"
	"net/textproto"
	"os"
	"slices"
	"strings"

	"forage/internal/site/config"
)

// This file speaks to the site's mail relay.

// implicitTLSPort is where a relay expects TLS from the first byte. A test changes it, since only root can listen there.
var implicitTLSPort = "465"

var errLogin = errors.New("cannot log in")

// Refused reports whether the relay has refused a mail for good. A refused login is not final, since the admin can
// correct the password.
func Refused(err error) bool {
	answer, answered := errors.AsType[*textproto.Error](err)
	return answered && answer.Code >= 500 && !errors.Is(err, errLogin)
}

func send(ctx context.Context, settings *config.Notify, to string, message []byte) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	client, err := greet(ctx, settings)
	if err != nil {
		return err
	}
	if err := logIn(client, settings); err != nil {
		return fmt.Errorf("%w: %w; check notify.user and notify.password_file", errLogin, err)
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

// greet opens a connection that lasts until ctx ends, with TLS wherever the relay has it.
func greet(ctx context.Context, settings *config.Notify) (*smtp.Client, error) {
	plain, err := new(net.Dialer).DialContext(ctx, "tcp", settings.Relay)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = plain.Close() })
	host, port, _ := net.SplitHostPort(settings.Relay)
	conn, secure := plain, &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
	if port == implicitTLSPort {
		conn = tls.Client(plain, secure)
	}
	client, err := smtp.NewClient(conn, host)
	if err == nil {
		err = client.Hello(ownName(settings))
	}
	if err != nil {
		return nil, err
	}
	// A relay on this machine seldom has a certificate that could be checked.
	if offered, _ := client.Extension("STARTTLS"); offered && conn == plain && !plain.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() {
		err = client.StartTLS(secure)
	}
	return client, err
}

// ownName is the full name that strict relays want to be greeted with.
func ownName(settings *config.Notify) string {
	if host, _ := os.Hostname(); strings.Contains(host, ".") && !strings.HasPrefix(host, "localhost") {
		return cmp.Or(settings.Hello, host)
	}
	return cmp.Or(settings.Hello, settings.From[strings.LastIndex(settings.From, "@")+1:])
}

func logIn(client *smtp.Client, settings *config.Notify) error {
	if settings.User == "" {
		return nil
	}
	text, err := os.ReadFile(settings.PasswordFile)
	if err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(settings.Relay)
	password := strings.TrimSpace(string(text))
	plain := smtp.PlainAuth("", settings.User, password, host)
	switch _, offered := client.Extension("AUTH"); {
	case offered == "" || slices.Contains(strings.Fields(offered), "PLAIN"):
		return client.Auth(plain)
	case slices.Contains(strings.Fields(offered), "LOGIN"):
		return client.Auth(&login{plain, []string{settings.User, password}})
	default:
		return fmt.Errorf("it takes only logins by %.100s, and Forage has PLAIN and LOGIN", offered)
	}
}

// login is the mechanism of that name, which Microsoft 365 has in the place of PLAIN.
type login struct {
	// plain refuses a connection on which others could read the password.
	plain   smtp.Auth
	answers []string
}

func (l *login) Start(server *smtp.ServerInfo) (string, []byte, error) {
	_, _, err := l.plain.Start(server)
	return "LOGIN", nil, err
}

func (l *login) Next(_ []byte, more bool) ([]byte, error) {
	if !more {
		return nil, nil
	} else if len(l.answers) == 0 {
		return nil, errors.New("it asks for more than a name and a password")
	}
	answer := l.answers[0]
	l.answers = l.answers[1:]
	return []byte(answer), nil
}
