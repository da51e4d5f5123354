package config

import (
	"bytes"
	"fmt"
	"strings"
	"text/template"

	"github.com/pelletier/go-toml/v2"

	"forage/internal/site/drivers"
)

const fileTemplate = `# The settings of one Forage site. Run "forage reload" after a change. It checks the file, and says
# if a change needs a restart of "forage serve". Running tasks carry on through a restart.

# Where other sites reach this one: one TCP port. With "" this site only dials out.
listen = {{text .Listen}}
# The HOST:PORT that other sites dial, and that invitations carry. Set it if a NAT or a forwarded port
# makes that differ from listen. With "" it is listen, with this machine's addresses in place of
# 0.0.0.0.
announce = {{text .Announce}}

# The proxy through which other sites are dialled, like "http://HOST:3128" or
# "socks5://USER:PASSWORD@HOST:1080". With "" it is that of HTTPS_PROXY or ALL_PROXY, if any, and with
# "none" there is none. Hosts in NO_PROXY are dialled directly. If this has a password, let no other
# account read this file.
proxy = {{text .Proxy}}

# How tasks are started here. "local" runs them on this machine. The other drivers use a batch system,
# and need the [batch] table that "forage init --driver" writes.
# The choices are {{list drivers}}.
driver = {{text .Driver}}

# What tasks may use of this machine, all together. With 0 cores none run here.
[machine]
cores = {{.Machine.Cores}}
memory = {{text .Machine.Memory}}
disk = {{text .Machine.Disk}}
gpus = {{.Machine.GPUs}}
# The longest task that may run here. "0s" sets no limit.
max_time = {{text .Machine.MaxTime}}
# Where tasks get their directories. With "" that is the site's directory, or /var/tmp if the
# accounts that run tasks cannot reach it.
scratch = {{text .Machine.Scratch}}

# Workers on other machines: a batch system's nodes, or those added with "forage worker".
[workers]
# Where workers reach this peer: one TCP port. Other sites do not need to reach it. With "" no worker
# on another machine can connect.
listen = {{text .Workers.Listen}}
# The HOST:PORT that workers dial. With "" it is workers.listen, with this machine's name in place of
# 0.0.0.0.
address = {{text .Workers.Address}}

# Facts that jobs can ask for with --require and --rank: texts, numbers, true or false, or lists of
# texts. They are added to the detected ones, which "forage sites --json" shows, and replace any of
# the same name.
[attributes]
# region = "eu-north"
# software = ["blast", "gromacs"]
{{table .Attributes}}
` + lendingTemplate + `
` + confinementTemplate + dataTemplate + softwareTemplate + webTemplate + notifyTemplate + jobsTemplate +
	`{{if .UsesBatch}}` + batchTemplate + `{{end}}` + rulesTemplate

// Render returns the config as a file with comments. It is for a new site, and writes no rules, limits or
// organisations.
func (c *Config) Render() ([]byte, error) { return render(fileTemplate, c) }

func render[T *Config | *Batch](source string, values T) ([]byte, error) {
	helpers := template.FuncMap{"text": quote, "list": list, "table": table, "drivers": drivers.Names}
	t, err := template.New("config").Funcs(helpers).Parse(source)
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	err = t.Execute(&file, values)
	return file.Bytes(), err
}

// quote writes a TOML string. Go's own quoting has escapes that TOML lacks.
func quote(value any) string {
	var text bytes.Buffer
	text.WriteByte('"')
	for _, r := range fmt.Sprint(value) {
		if r == '"' || r == '\\' || r < ' ' || r == 0x7f {
			fmt.Fprintf(&text, `\u%04X`, r)
		} else {
			text.WriteRune(r)
		}
	}
	return text.String() + `"`
}

func list(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func table(values map[string]any) (string, error) {
	text, err := toml.Marshal(values)
	return string(text), err
}
