// Package remote reads and writes the files that URLs name: on web servers, and in S3.
//
// [Parse] splits a URL into a [Location] and its secrets, and [Logins] adds the credentials that the user's environment and
// files have for it. A [Client] uses only what a Location holds. It reads no variable and no login of its process, so it
// can work for a job's owner inside a peer, and never lends them the peer's rights.
//
// download.go brings files into the user's cache, and resumes them. http.go and s3.go have the two protocols. No error of
// this package shows a password or a query.
package remote

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
)

const (
	s3Scheme = "s3"
	// maxURLBytes leaves room for a signed query with a session's token.
	maxURLBytes = 8192
)

// IsURL reports whether a text begins with any scheme and ://.
func IsURL(text string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	scheme, _, found := strings.Cut(text, "://")
	scheme = strings.ToLower(scheme)
	return found && strings.IndexAny(scheme, letters) == 0 && strings.Trim(scheme, letters+"0123456789+.-") == ""
}

// Redact returns a text that may be shown. If it is a URL, that is without its user, password, query and fragment. The URL
// need not be valid, and may hold placeholders.
func Redact(text string) string {
	if !IsURL(text) {
		return text
	}
	scheme, rest, _ := strings.Cut(text, "://")
	authority := rest[:strings.IndexAny(rest+"/", "/?#")]
	// A password may hold a slash that should have been escaped. Its start then looks like a bad port.
	if _, port, _ := strings.Cut(authority, ":"); !strings.Contains(authority, "@") && !strings.HasPrefix(authority, "[") &&
		strings.Trim(port, "0123456789") != "" {
		authority = rest
	}
	rest = rest[strings.LastIndexByte(authority, '@')+1:]
	if !strings.EqualFold(scheme, s3Scheme) {
		rest = rest[:strings.IndexAny(rest+"?", "?#")]
	}
	return scheme + "://" + rest
}

// HasSecrets reports whether Redact would hide any of a text.
func HasSecrets(text string) bool { return Redact(text) != text }

// RefuseAsPath returns an error if a text that must be a path is a URL. The role completes the sentence "It cannot be ...".
func RefuseAsPath(text, role string) error {
	if !IsURL(text) {
		return nil
	}
	return fmt.Errorf("%.200s is a URL, so it cannot be %s; give a path there, since URLs go with a job's --input, --to and --image",
		Redact(text), role)
}

// Location is a file or folder on a server, with the means to reach it.
type Location struct {
	Scheme string `json:"scheme"`
	// Host is the server, or the bucket of S3.
	Host string `json:"host"`
	// Path is empty or begins with a slash. It is escaped as in a URL, except for S3, whose keys are taken as they are.
	Path string `json:"path"`
	// Endpoint is the URL of the S3 service. Without one it is Amazon's.
	Endpoint string `json:"endpoint,omitempty"`
	Access   Access `json:"access"`
}

// Access is the part of a Location that is never shown. Its JSON is part of the API, as the access of a destination.
type Access struct {
	// User, Password and Query are for HTTP.
	User     string `json:"user,omitempty"`
	Password string `json:"password,omitempty"`
	Query    string `json:"query,omitempty"`
	// These are for S3. Without a key, requests are anonymous.
	KeyID        string `json:"access_key_id,omitempty"`
	SecretKey    string `json:"secret_access_key,omitempty"`
	SessionToken string `json:"session_token,omitempty"`
	Region       string `json:"region,omitempty"`
	// Proxy is a URL, and Certificates the path of a file with further authorities to trust.
	Proxy        string `json:"proxy,omitempty"`
	Certificates string `json:"certificates,omitempty"`
}

// CheckScheme refuses a URL of a kind that this package cannot reach.
func CheckScheme(text string) error {
	switch scheme, _, _ := strings.Cut(text, "://"); strings.ToLower(scheme) {
	case "http", "https", s3Scheme:
		return nil
	case "dav", "davs":
		return fmt.Errorf("%s: %s:// is not supported; write https:// in its place", Redact(text), scheme)
	default:
		return fmt.Errorf("%s: %.40s:// is not supported; give an https://, http:// or s3:// URL, or copy the files yourself",
			Redact(text), scheme)
	}
}

// Parse reads a URL. Its Access has only what the URL itself holds.
func Parse(text string) (Location, error) {
	if !IsURL(text) {
		return Location{}, fmt.Errorf("%.200q is not a URL; give one that begins with https://, http:// or s3://", text)
	} else if err := CheckScheme(text); err != nil {
		return Location{}, err
	}
	scheme, rest, _ := strings.Cut(text, "://")
	at := Location{Scheme: strings.ToLower(scheme)}
	var err error
	switch {
	case len(text) > maxURLBytes:
		err = fmt.Errorf("it has %d bytes and the limit is %d", len(text), maxURLBytes)
	case at.IsS3():
		err = at.parseS3(rest)
	default:
		err = at.parseHTTP(text)
	}
	if err != nil {
		return Location{}, fmt.Errorf("%.200s is not a valid URL: %w", Redact(text), err)
	}
	return at, nil
}

func (l *Location) parseHTTP(text string) error {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" { // the parser's error would repeat the secrets
		return errors.New("check its host and port, and write %25 for a % and %2F for a / in a password")
	}
	// The path is taken from the text, because the parser would escape the braces of its placeholders.
	_, rest, _ := strings.Cut(text[:strings.IndexAny(text+"?", "?#")], "://")
	l.Host, l.Path = parsed.Host, rest[strings.IndexByte(rest+"/", '/'):]
	l.Access.User, l.Access.Query = parsed.User.Username(), parsed.RawQuery
	l.Access.Password, _ = parsed.User.Password()
	return nil
}

// IsS3 reports whether the location is in S3.
func (l Location) IsS3() bool { return l.Scheme == s3Scheme }

// String returns the URL without its secrets.
func (l Location) String() string { return l.Scheme + "://" + l.Host + l.Path }

// IsFolder reports whether the URL is written as that of a folder.
func (l Location) IsFolder() bool { return l.Path == "" || strings.HasSuffix(l.Path, "/") }

// Below returns the location of a relative path in this folder.
func (l Location) Below(name string) Location {
	l.Path = strings.TrimSuffix(l.Path, "/") + "/" + l.escape(name)
	return l
}

// Filled returns the location with its placeholders replaced. The function fills those of a text. A value may hold
// slashes, and nothing else in it has a meaning.
func (l Location) Filled(fill func(string) string) Location {
	each := func(text string, escape func(string) string) string {
		var filled strings.Builder
		for piece := range strings.SplitAfterSeq(text, "}") {
			open := max(strings.LastIndexByte(piece, '{'), 0)
			if value := fill(piece[open:]); value != piece[open:] {
				piece = piece[:open] + escape(value)
			}
			filled.WriteString(piece)
		}
		return filled.String()
	}
	l.Path, l.Access.Query = each(l.Path, l.escape), each(l.Access.Query, url.QueryEscape)
	return l
}

func (l Location) escape(name string) string {
	if l.IsS3() {
		return name
	}
	return (&url.URL{Path: name}).EscapedPath()
}

// LastName returns the name that a URL's file or folder has on its server, or "" if it has none. The URL may hold
// placeholders.
func LastName(text string) string {
	scheme, rest, _ := strings.Cut(Redact(text), "://")
	if !strings.EqualFold(scheme, s3Scheme) {
		rest = rest[strings.IndexByte(rest+"/", '/'):]
		if plain, err := url.PathUnescape(rest); err == nil {
			rest = plain
		}
	}
	if name := path.Base(rest); name != "/" && name != "." && name != ".." {
		return name
	}
	return ""
}
