package remote

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"forage/job"
)

func TestRedactHidesLoginsAndQueries(t *testing.T) {
	for text, want := range map[string]string{
		"https://ada:secret@host:8443/a/b?sig=secret#secret": "https://host:8443/a/b",
		"https://ada:se/cr@et@host/a":                        "https://host/a",
		"https://ada:se?cret@host/a":                         "https://host/a",
		"https://ada:12/secret@host/a":                       "https://ada:12/secret@host/a", // it is a valid URL of the host ada
		"https://host/a@b/{task}":                            "https://host/a@b/{task}",
		"https://[::1]:80/a@b":                               "https://[::1]:80/a@b",
		"s3://key:sec/ret@bucket/a":                          "s3://bucket/a",
		"s3://bucket/what?.txt":                              "s3://bucket/what?.txt",
		"notes/a?b":                                          "notes/a?b",
	} {
		if got := Redact(text); got != want {
			t.Errorf("%s is shown as %s", text, got)
		}
	}
}

func TestLastName(t *testing.T) {
	for url, want := range map[string]string{
		"https://host/a/b%20c.txt?x=/y": "b c.txt", "https://host/a/": "a", "https://host": "", "https://host/a/%2e%2e": "",
		"https://host/{task}.fa": "{task}.fa", "s3://bucket": "bucket", "s3://bucket/a%20b/": "a%20b",
	} {
		if got := LastName(url); got != want {
			t.Errorf("%s has the name %q", url, got)
		}
	}
}

func TestAValueMeansNothingInAURL(t *testing.T) {
	at, err := Parse("https://host/a%2Fb/{x}/{unknown}?q={x}")
	must(t, err)
	at = at.Filled(func(text string) string { return strings.ReplaceAll(text, "{x}", "c/d?#% &") }).Below("e f")
	if at.String() != "https://host/a%2Fb/c/d%3F%23%25%20&/{unknown}/e%20f" || at.Access.Query != "q=c%2Fd%3F%23%25+%26" {
		t.Errorf("got %+v and %s", at, at.Access.Query)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"https://ada:pw@host:1/a%20b/{x}?q=1#f", "s3://bucket/a?b", "HTTP://[::1]", "s3://a:b@c", "x://"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if name := LastName(text); strings.Contains(name, "/") || name == ".." {
			t.Fatalf("the name is %q", name)
		}
		at, err := Parse(text)
		if err != nil {
			return
		}
		shown, access := Target{To: at}.Split()
		again, err := JoinTarget(shown, access)
		if err != nil || again.To.String() != at.String() || HasSecrets(shown.URL) {
			t.Fatalf("%+v comes back as %+v, %v", at, again, err)
		}
	})
}

func TestNetrc(t *testing.T) {
	got := parseNetrc("# machine hidden login a password b\r\nmachine one login ada password \"a \\\" b\" account password\n" +
		"macdef init\nmachine macro login m password m\n\nmachine two\n\tpassword p#1\nmachine one login second password x\n" +
		"default login anyone password everywhere")
	if want := (map[string]login{"one": {"ada", `a " b`}, "two": {"", "p#1"}}); !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzNetrc(f *testing.F) {
	f.Add("machine a login b password \"c\\\"\"\nmacdef x\n\n# y\ndefault")
	f.Fuzz(func(t *testing.T, text string) {
		logins := parseNetrc("machine first login ada password pw\nmachine other\n" + text)
		if logins["first"] != (login{"ada", "pw"}) {
			t.Fatalf("later lines have changed the first login: %q", logins)
		}
	})
}

// newHome gives a test a home folder with some files, and none of the variables that Logins reads.
func newHome(t *testing.T, files map[string]string) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "AWS_") || strings.HasSuffix(strings.ToUpper(name), "_PROXY") ||
			name == "NETRC" || name == "SSL_CERT_FILE" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", t.TempDir())
	for name, text := range files {
		must(t, os.MkdirAll(filepath.Dir(inHome(name)), 0o700))
		must(t, os.WriteFile(inHome(name), []byte(text), 0o600))
	}
}

// This test only computes locations. It asks no server.
func TestLoginsFollowAmazonsOrder(t *testing.T) {
	files := map[string]string{
		".aws/credentials": "[default]\naws_access_key_id = a\naws_secret_access_key = b\n" +
			"[lab]\naws_access_key_id=c\naws_secret_access_key=d",
		".aws/config": "[default]\nregion = eu-west-1\n[profile lab]\nservices = own\n[profile role]\nrole_arn = x\n" +
			"[services own]\ns3 =\n  endpoint_url = https://lab.invalid\n",
	}
	for variables, want := range map[string]string{
		"":                "https://s3.amazonaws.com a b eu-west-1",
		"AWS_PROFILE=lab": "https://lab.invalid c d ",
		"AWS_ACCESS_KEY_ID=e AWS_SECRET_ACCESS_KEY=f AWS_REGION=g AWS_ENDPOINT_URL=http://x.invalid": "http://x.invalid e f g",
		"AWS_ACCESS_KEY_ID=e":                    "only one of",
		"AWS_PROFILE=absent":                     "there is no AWS profile absent",
		"AWS_PROFILE=role":                       "assumes a role",
		"AWS_ENDPOINT_URL=x.invalid:9000":        "is not an endpoint",
		"AWS_ENDPOINT_URL=https://a:b@x.invalid": `"https://x.invalid" is not an endpoint`,
	} {
		newHome(t, files)
		for _, entry := range strings.Fields(variables) {
			name, value, _ := strings.Cut(entry, "=")
			t.Setenv(name, value)
		}
		at, err := new(Logins).Locate("s3://bucket/key")
		got := strings.Join([]string{at.Endpoint, at.Access.KeyID, at.Access.SecretKey, at.Access.Region}, " ")
		if got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("with %s: %s, %v", variables, got, err)
		}
	}
}

func TestALoginIsOnlyForItsOwnServer(t *testing.T) {
	newHome(t, map[string]string{".netrc": "machine a.invalid login ada password pw\ndefault login all password all"})
	t.Setenv("HTTPS_PROXY", "http://proxy.invalid:3128")
	for url, want := range map[string]Access{
		"https://a.invalid:8443/x": {User: "ada", Password: "pw", Proxy: "http://proxy.invalid:3128"},
		"http://bob@a.invalid/x":   {User: "bob"},
		"http://b.invalid/x":       {},
	} {
		if at, err := new(Logins).Locate(url); err != nil || at.Access != want {
			t.Errorf("%s: %+v, %v", url, at.Access, err)
		}
	}
}

func TestTasksOfAnArrayAreKeptApart(t *testing.T) {
	spec := job.Spec{
		Array: job.Array{{First: 1, Last: 2, Step: 1}},
		Table: &job.Table{Columns: []string{"own", "same"}, Rows: [][]string{{"a", "x"}, {"b", "x"}}},
	}
	for _, c := range []struct{ outputs, path, url, want string }{
		{"{task}.out {own}.log", "", "/r", "/r"},
		{"{task}.out log", "", "/r", "/r/{task}/"},
		{"{same}.out", "", "/r/", "/r/{task}/"},
		{"out", "", "/{own}", "/{own}"},
		{"", "{own}/out", "/r/", "/r/{task}/"},
		{"", "d/{own}", "/r/", "/r/"},
		{"", "*.txt", "/r", "/r/{task}/"},
		{"", "{own}", "/{same}", "refused"},
	} {
		spec.Outputs = strings.Fields(c.outputs)
		got, err := Target{Path: c.path, To: Location{Path: c.url}}.KeptApart(&spec)
		if (err != nil) != (c.want == "refused") || err == nil && got.To.Path != c.want {
			t.Errorf("%+v: %s, %v", c, got.To.Path, err)
		}
	}
}
