package remote

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
)

const (
	dialPatience = 30 * time.Second
	// silencePatience is how long a connection may move nothing. One that moves at all may take any time.
	silencePatience = 2 * time.Minute
)

// Client makes requests, and keeps their connections for the next. The zero value is ready, and is safe for concurrent use.
type Client struct {
	mu         sync.Mutex
	transports map[route]*http.Transport
	// services are kept because each remembers the regions of its buckets.
	services map[service]*minio.Core
}

// route is how servers are reached.
type route struct{ proxy, certificates string }

// service is an S3 service as one user sees it.
type service struct {
	endpoint string
	access   Access
}

// Close ends the connections that are kept.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, transport := range c.transports {
		transport.CloseIdleConnections()
	}
}

func (c *Client) transport(access Access) (*http.Transport, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	way := route{access.Proxy, access.Certificates}
	if known := c.transports[way]; known != nil {
		return known, nil
	}
	// Without compression a file arrives as it is stored, and offsets count its own bytes.
	transport := &http.Transport{
		DialContext: Dial, DisableCompression: true, ExpectContinueTimeout: time.Second, MaxIdleConnsPerHost: downloadsAtOnce,
	}
	if way.proxy != "" {
		proxy, err := url.Parse(way.proxy)
		if err != nil {
			return nil, errors.New("the proxy is not a valid URL; check HTTPS_PROXY")
		}
		transport.Proxy = http.ProxyURL(proxy)
	}
	if way.certificates != "" {
		trusted, err := trustAlso(way.certificates)
		if err != nil {
			return nil, fmt.Errorf("cannot read the certificates in %s: %w; check SSL_CERT_FILE and AWS_CA_BUNDLE", way.certificates, err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: trusted}
	}
	if c.transports == nil {
		c.transports = map[route]*http.Transport{}
	}
	c.transports[way] = transport
	return transport, nil
}

// trustAlso returns the system's authorities, and those in a file.
func trustAlso(path string) (*x509.CertPool, error) {
	const mostBytes = 16 << 20
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, mostBytes))
	if err != nil {
		return nil, err
	}
	trusted, err := x509.SystemCertPool()
	if err == nil && !trusted.AppendCertsFromPEM(text) {
		err = errors.New("it has none in PEM form")
	}
	return trusted, err
}

// Dial makes a connection that fails, and does not hang, when its server falls silent.
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialPatience}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return watchedConn{conn}, nil
}

// watchedConn fails once nothing has moved in either direction for silencePatience.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silencePatience)) // it fails only on a closed connection, and so does the read
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silencePatience))
	return c.Conn.Write(p)
}

// Put writes a file of a known size. It reads the content once, and holds little of it in memory. If it fails with an
// error that IsPassing, the caller may open the content anew and call it again.
func (c *Client) Put(ctx context.Context, to Location, content io.Reader, size int64) error {
	body := &lentReader{from: content}
	put := c.putHTTP
	if to.IsS3() {
		put = c.putS3
	}
	err := put(ctx, to, body, size)
	taken, readErr := body.takeBack()
	switch {
	case readErr != nil:
		return readErr
	case err != nil:
	case taken < size:
		err = errors.New("the server answered before it had the whole file")
	default:
		if more, _ := io.CopyN(io.Discard, content, 1); taken+more > size {
			err = errors.New("the file is longer than its stated size")
		}
	}
	return failure("write", to, err)
}

// lentReader is a request's body. A transport may still read that after the request has ended, so it can be taken back.
type lentReader struct {
	mu    sync.Mutex
	from  io.Reader
	taken int64
	err   error
}

func (r *lentReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.from == nil {
		return 0, io.ErrClosedPipe
	}
	n, err := r.from.Read(p)
	r.taken += int64(n)
	if err != nil && err != io.EOF {
		r.err = err
	}
	return n, err
}

// takeBack ends the loan. It returns how much was read, and the failure of any read.
func (r *lentReader) takeBack() (taken int64, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.from = nil
	return r.taken, r.err
}
