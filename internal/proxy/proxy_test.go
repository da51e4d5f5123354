package proxy

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func setVariables(t *testing.T, https, all, except string) {
	for name, value := range map[string]string{"HTTPS_PROXY": https, "ALL_PROXY": all, "NO_PROXY": except} {
		t.Setenv(name, value)
		t.Setenv(strings.ToLower(name), "")
	}
}

func TestTheSettingComesBeforeTheEnvironment(t *testing.T) {
	for _, c := range []struct{ setting, https, all, want string }{
		{"own.test:3128", "http://https.test", "socks5://all.test", "http://own.test:3128"},
		{"", "https://ann:sesame@https.test/", "socks5://all.test", "https://https.test:443"},
		{"", "", "socks5h://[::2]", "socks5h://[::2]:1080"},
		{None, "http://https.test", "", ""},
		{"", "", "", ""},
	} {
		setVariables(t, c.https, c.all, ".campus.test,10.0.0.0/8")
		route, err := Choose(c.setting)
		switch {
		case err != nil || (route == nil) != (c.want == ""):
			t.Errorf("%+v gives %v and %v", c, route, err)
		case route == nil:
		case route.String() != c.want || !route.Carries("far.test:443"):
			t.Errorf("%+v gives %v", c, route)
		case route.Carries("a.campus.test:443") || route.Carries("10.1.2.3:443") || route.Carries("127.0.0.1:443"):
			t.Errorf("%+v carries too much", c)
		}
	}
}

func FuzzASettingsErrorShowsNoPassword(f *testing.F) {
	for _, seed := range []string{"@host:1", "/x@host", "#@host", "%@host", "@", "@[::1"} {
		f.Add("http", seed)
	}
	f.Add("socks4", "@host")
	f.Fuzz(func(t *testing.T, scheme, rest string) {
		if err := Check(scheme + "://ann:sesame" + rest); err != nil && strings.Contains(err.Error(), "sesame") {
			t.Fatal(err)
		}
	})
}

// Real proxies are tested in cmd/forage. This one answers as they seldom do.
func TestTheTunnelKeepsBytesThatCameWithTheAnswer(t *testing.T) {
	setVariables(t, "", "", "")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "far.test:443" {
			http.Error(w, "no", http.StatusForbidden)
		} else if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nhello")
			_ = conn.Close()
		}
	}))
	defer server.Close()
	route, err := Choose(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := route.Dial(t.Context(), "far.test:443")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if text, _ := io.ReadAll(conn); string(text) != "hello" {
		t.Errorf("read %q", text)
	}
	if _, err := route.Dial(t.Context(), "far.test:4770"); err == nil || !strings.Contains(err.Error(), "only port 443") {
		t.Error(err)
	}
}
