package remote

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/net/http/httpproxy"
	"gopkg.in/ini.v1"
)

// Logins finds the credentials and settings of the user who runs this process. It reads each file once. The zero value
// is ready for use, by one goroutine.
type Logins struct {
	s3    *Location
	netrc map[string]login
}

// Locate parses a URL, and adds what the user's variables and files say of its server.
func (g *Logins) Locate(text string) (Location, error) {
	at, err := Parse(text)
	if err != nil {
		return at, err
	}
	return g.Complete(at)
}

// Complete is Locate for a URL that has been parsed. A location that has an endpoint keeps it.
func (g *Logins) Complete(at Location) (_ Location, err error) {
	if at.IsS3() {
		err = g.addKeys(&at)
	} else {
		err = g.addPassword(&at)
	}
	if err == nil {
		err = addRoute(&at)
	}
	if err != nil {
		return at, fmt.Errorf("%s: %w", at, err)
	}
	return at, nil
}

// addRoute adds the proxy and the certificates by which the user reaches a server.
func addRoute(at *Location) error {
	server, err := at.server()
	if err != nil {
		return err
	}
	proxy, err := httpproxy.FromEnvironment().ProxyFunc()(server)
	if proxy != nil {
		at.Access.Proxy = proxy.String()
	}
	if path := cmp.Or(at.Access.Certificates, os.Getenv("SSL_CERT_FILE")); path != "" && err == nil {
		at.Access.Certificates, err = filepath.Abs(path)
	}
	return err
}

func (g *Logins) addPassword(at *Location) error {
	if g.netrc == nil {
		text, err := os.ReadFile(cmp.Or(os.Getenv("NETRC"), inHome(".netrc")))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		g.netrc = parseNetrc(string(text))
	}
	known, found := g.netrc[(&url.URL{Host: at.Host}).Hostname()]
	if access := &at.Access; found && access.Password == "" && (access.User == "" || access.User == known.user) {
		access.User, access.Password = known.user, known.password
	}
	return nil
}

func inHome(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("HOME"), "/nonexistent"), name)
}

func (g *Logins) addKeys(at *Location) error {
	if g.s3 == nil {
		settings, err := readAWSSettings()
		if err != nil {
			return err
		}
		g.s3 = &settings
	}
	at.Endpoint, at.Access = cmp.Or(at.Endpoint, g.s3.Endpoint, amazon), g.s3.Access
	return nil
}

// readAWSSettings follows the order of Amazon's own tools, but never asks a cloud's metadata service. On a shared
// machine, the role that this gives is the site's and not the user's.
func readAWSSettings() (Location, error) {
	name := cmp.Or(os.Getenv("AWS_PROFILE"), "default")
	profile, err := readAWSProfile(name)
	if err != nil {
		return Location{}, err
	}
	keys := credentials.Value{
		AccessKeyID: os.Getenv("AWS_ACCESS_KEY_ID"), SecretAccessKey: os.Getenv("AWS_SECRET_ACCESS_KEY"),
		SessionToken: os.Getenv("AWS_SESSION_TOKEN"),
	}
	switch {
	case (keys.AccessKeyID == "") != (keys.SecretAccessKey == ""):
		return Location{}, errors.New("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set; set both, or neither")
	case keys.AccessKeyID != "":
	case profile["role_arn"] != "":
		return Location{}, fmt.Errorf("the AWS profile %s assumes a role, which Forage cannot do; "+
			`run eval "$(aws configure export-credentials --format env)" first`, name)
	case len(profile) > 0:
		if keys, err = credentials.NewFileAWSCredentials("", name).GetWithContext(nil); err != nil {
			return Location{}, fmt.Errorf("cannot use the AWS profile %s: %w; check ~/.aws/credentials", name, err)
		}
	case os.Getenv("AWS_PROFILE") != "":
		return Location{}, fmt.Errorf("there is no AWS profile %s; check AWS_PROFILE and ~/.aws/credentials", name)
	}
	return Location{
		Endpoint: cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), profile["endpoint_url"]),
		Access: Access{
			KeyID: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, SessionToken: keys.SessionToken,
			Region:       cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), profile["region"]),
			Certificates: cmp.Or(os.Getenv("AWS_CA_BUNDLE"), profile["ca_bundle"]),
		},
	}, nil
}

// readAWSProfile returns the settings that Amazon's two files have for a profile.
func readAWSProfile(name string) (map[string]string, error) {
	config := cmp.Or(os.Getenv("AWS_CONFIG_FILE"), inHome(".aws/config"))
	keys := cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), inHome(".aws/credentials"))
	file, err := ini.LoadSources(ini.LoadOptions{Loose: true, AllowNestedValues: true}, config, keys)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil, err
	} else if err != nil { // its text would repeat the line, which may hold a key
		return nil, fmt.Errorf("%s or %s has a line that is not KEY = VALUE or [PROFILE]; correct it", config, keys)
	}
	settings := map[string]string{}
	for _, section := range [...]string{"profile " + name, name} {
		for _, key := range file.Section(section).Keys() {
			settings[key.Name()] = key.Value()
		}
	}
	// A profile may name a section that has an endpoint for each service.
	for _, line := range file.Section("services " + settings["services"]).Key("s3").NestedValues() {
		if nested, err := ini.Load([]byte(line)); err == nil {
			settings["endpoint_url"] = cmp.Or(nested.Section("").Key("endpoint_url").Value(), settings["endpoint_url"])
		}
	}
	return settings, nil
}
