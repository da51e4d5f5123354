package config

import (
	"net"
	"net/mail"
	"strings"

	"forage/internal/site/tomlfile"
)

// Notify is how users hear that a job has ended.
type Notify struct {
	Relay        string   `toml:"relay"`
	From         string   `toml:"from"`
	Domain       string   `toml:"domain"`
	User         string   `toml:"user"`
	PasswordFile string   `toml:"password_file"`
	Hook         []string `toml:"hook"`
	Hello        string   `toml:"hello"`
	Admin        string   `toml:"admin"`
}

const notifyTemplate = `# How users hear of the end of a job that was submitted with --notify.
[notify]
# The mail relay, as HOST:PORT, and the sender's address. "" sends no mail. Port 465 is spoken to
# with TLS from the start, and any other with STARTTLS if it offers that.
relay = {{text .Notify.Relay}}
from = {{text .Notify.From}}
# The name with which the relay is greeted. With "" it is this machine's, if that has a domain, and else
# the sender's domain.
hello = {{text .Notify.Hello}}
# The address that is told of each new member, key and founder. "" tells only the logs.
admin = {{text .Notify.Admin}}
# Mail for a job that gives no address goes to OWNER@domain. "" takes the sender's domain.
domain = {{text .Notify.Domain}}
# For a relay that wants a login: the name, and a file that holds the password.
user = {{text .Notify.User}}
password_file = {{text .Notify.PasswordFile}}
# A command and its arguments, which is run when such a job ends. It runs under the peer's account,
# and gets the job as JSON on standard input.
hook = {{list .Notify.Hook}}

`

// Enabled reports whether the site has a mail relay or a hook.
func (n *Notify) Enabled() bool { return n.Relay != "" || len(n.Hook) > 0 }

// AddressOf returns the address for an owner's mail, if the job gives none.
func (n *Notify) AddressOf(owner string) string {
	if n.Domain != "" {
		return owner + "@" + n.Domain
	}
	return owner + "@" + n.From[strings.LastIndex(n.From, "@")+1:]
}

func (n *Notify) validate(rules *tomlfile.Rules) {
	if n.Relay != "" {
		_, _, err := net.SplitHostPort(n.Relay)
		rules.Need(err == nil, "notify.relay", "must be HOST:PORT, like \"localhost:25\"")
		from, err := mail.ParseAddress(n.From)
		rules.Need(err == nil && from.Address == n.From, "notify.from", "must be an address, like \"forage@example.org\"")
	}
	if n.Admin != "" {
		admin, err := mail.ParseAddress(n.Admin)
		rules.Need(err == nil && admin.Address == n.Admin, "notify.admin", "must be an address, like \"hpc@example.org\"")
		rules.Need(n.Relay != "", "notify.admin", "needs notify.relay")
	}
	rules.Need(!strings.ContainsAny(n.Hello, " \t\r\n"), "notify.hello", "must be a host name, like \"login.example.org\"")
	rules.Need((n.User == "") == (n.PasswordFile == ""), "notify.user", "and password_file go together")
}
