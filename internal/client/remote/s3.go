package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	amazon = "https://s3.amazonaws.com"
	// maxObjects is the most files that a folder in S3 may have.
	maxObjects = 100_000
	// triesOfPart is how often the library sends one request, such as a part of a large file, before the file fails.
	triesOfPart = 3
)

func (l *Location) parseS3(rest string) error {
	end := strings.IndexByte(rest+"/", '/')
	l.Host, l.Path = rest[:end], rest[end:]
	if s3utils.CheckValidBucketName(l.Host) != nil || strings.Contains(l.Host, ":") {
		return errors.New("write s3://BUCKET/KEY, and give the server in AWS_ENDPOINT_URL and the keys in ~/.aws/credentials")
	}
	return nil
}

func (l Location) key() string { return strings.TrimPrefix(l.Path, "/") }

// server returns the scheme and host that requests go to.
func (l Location) server() (*url.URL, error) {
	if !l.IsS3() {
		return &url.URL{Scheme: l.Scheme, Host: l.Host}, nil
	}
	server, err := url.Parse(cmp.Or(l.Endpoint, amazon))
	if err != nil || server.Scheme != "https" && server.Scheme != "http" || server.Host == "" ||
		strings.Trim(server.Path, "/") != "" || HasSecrets(l.Endpoint) {
		return nil, fmt.Errorf("%.200q is not an endpoint of S3; set AWS_ENDPOINT_URL to one like https://s3.example.org:9000",
			Redact(l.Endpoint))
	}
	return server, nil
}

func (c *Client) service(at Location) (*minio.Core, error) {
	transport, err := c.transport(at.Access)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	key := service{at.Endpoint, at.Access}
	if known := c.services[key]; known != nil {
		return known, nil
	}
	server, err := at.server()
	if err != nil {
		return nil, err
	}
	core, err := minio.NewCore(server.Host, &minio.Options{
		Creds:  credentials.NewStaticV4(at.Access.KeyID, at.Access.SecretKey, at.Access.SessionToken),
		Secure: server.Scheme == "https", Region: at.Access.Region, Transport: transport, MaxRetries: triesOfPart,
	})
	if c.services == nil {
		c.services = map[service]*minio.Core{}
	}
	c.services[key] = core
	return core, err
}

// asStatus turns the library's account of a refusal into this package's.
func asStatus(err error) error {
	if refusal, refused := errors.AsType[minio.ErrorResponse](err); refused && refusal.StatusCode != 0 {
		return statusError{refusal.StatusCode, refusal.Code}
	}
	return err
}

// openS3 asks for an object, or for its rest.
func (c *Client) openS3(ctx context.Context, at Location, have holding) (*answer, error) {
	core, err := c.service(at)
	if err != nil {
		return nil, err
	}
	var options minio.GetObjectOptions
	if have.isWhole && have.ETag != "" {
		options.Set("If-None-Match", have.ETag)
	} else if have.partBytes > 0 { // S3 has no If-Range, so the caller compares the tags
		options.Set("Range", fmt.Sprintf("bytes=%d-", have.partBytes))
	}
	body, object, header, err := core.GetObject(ctx, at.Host, at.key(), options)
	if err != nil {
		return nil, asStatus(err)
	}
	return newAnswer(body, header, object.Size)
}

// object is a file in a folder of S3.
type object struct {
	// name is relative to the folder. If it ends in a slash, it stands for an empty folder.
	name string
	edition
}

// list returns all that lies below a folder.
func (c *Client) list(ctx context.Context, folder Location) (objects []object, err error) {
	core, err := c.service(folder)
	if err != nil {
		return nil, err
	}
	prefix := folder.Below("").key()
	for found := range core.ListObjectsIter(ctx, folder.Host, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if found.Err != nil {
			return nil, asStatus(found.Err)
		} else if len(objects) == maxObjects {
			return nil, fmt.Errorf("it holds more than %d files; name a smaller folder, or an archive", maxObjects)
		}
		listed := edition{ETag: `"` + found.ETag + `"`, Size: found.Size} // a listing leaves out the header's quotes
		objects = append(objects, object{strings.TrimPrefix(found.Key, prefix), listed})
	}
	return objects, ctx.Err() // the listing ends without an error when it is interrupted
}

func (c *Client) putS3(ctx context.Context, to Location, content io.Reader, size int64) error {
	core, err := c.service(to)
	if err == nil {
		_, err = core.Client.PutObject(ctx, to.Host, to.key(), content, size, minio.PutObjectOptions{})
	}
	return asStatus(err)
}

// TryBucket looks, without writing, for a reason why a write to S3 would fail. It is sure of that only if the bucket is missing
// or the keys are bad, because those who may write need not be allowed to list.
func (c *Client) TryBucket(ctx context.Context, to Location) (isSure bool, err error) {
	core, err := c.service(to)
	if err != nil {
		return true, failure("write", to, err)
	}
	for first := range core.ListObjectsIter(ctx, to.Host, minio.ListObjectsOptions{Prefix: to.key(), MaxKeys: 1}) {
		err = asStatus(first.Err)
		break
	}
	refusal, _ := errors.AsType[statusError](err)
	if refusal.code == "AccessDenied" && to.Access.KeyID != "" {
		return false, nil
	}
	hopeless := []string{"NoSuchBucket", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"}
	return slices.Contains(hopeless, refusal.code), failure("write", to, err)
}
