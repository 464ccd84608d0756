package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"gopkg.in/ini.v1"

	"github.com/skein-fleet/skein/controld/internal/config"
	"github.com/skein-fleet/skein/internal/text"
)

// Bucket is a target in S3, or in a service like it.
type Bucket struct {
	client         *s3.Client
	bucket, prefix string
}

// NewBucket reads the credentials, and calls nothing yet. A call fails once the
// endpoint has been silent for the patience.
//
// The client is built without the SDK's config loader, so it knows only this
// endpoint and this file: no environment, no profile and no metadata service.
func NewBucket(settings config.S3, patience time.Duration) (*Bucket, error) {
	endpoint, err := settings.URL()
	if err != nil {
		return nil, err
	}
	credentials, err := readCredentials(settings.CredentialsFile)
	if err != nil {
		return nil, err
	}
	b := &Bucket{bucket: settings.Bucket}
	if prefix := strings.Trim(settings.Prefix, "/"); prefix != "" {
		b.prefix = prefix + "/"
	}
	b.client = s3.New(s3.Options{
		BaseEndpoint: &endpoint, UsePathStyle: true, Region: cmp.Or(settings.Region, "auto"),
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return credentials, nil }),
		// Linode refuses the checksums that the SDK would send. Reading the file back does their work.
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired, ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
		DisableS3ExpressSessionAuth: new(true), ContinueHeaderThresholdBytes: -1, Retryer: aws.NopRetryer{},
		HTTPClient: &http.Client{
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, network, address)
				if err != nil {
					return nil, err
				}
				return impatient{conn, patience}, nil
			}},
		},
	})
	return b, nil
}

// impatient fails once nothing has moved, in either direction, for too long.
type impatient struct {
	net.Conn
	patience time.Duration
}

func (c impatient) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience)) // A dead connection fails the read too.
	return c.Conn.Read(p)
}

func (c impatient) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience))
	return c.Conn.Write(p)
}

// readCredentials takes the files of the AWS tools and of s3cmd, and an environment file.
func readCredentials(path string) (c aws.Credentials, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, err = text.Decode(data)
	}
	if err != nil {
		return c, fmt.Errorf("read the S3 credentials: %w", err)
	}
	// The parser's message is dropped because it can quote the secret.
	if file, err := ini.LoadSources(ini.LoadOptions{Insensitive: true, IgnoreInlineComment: true}, data); err == nil {
		for _, key := range file.Section("default").Keys() {
			switch strings.TrimPrefix(key.Name(), "export ") {
			case "aws_access_key_id", "access_key":
				c.AccessKeyID = key.Value()
			case "aws_secret_access_key", "secret_key":
				c.SecretAccessKey = key.Value()
			}
		}
	}
	if !c.HasKeys() {
		return c, fmt.Errorf("%s must have the lines aws_access_key_id = KEY and aws_secret_access_key = SECRET, at its top or under [default]", path)
	}
	return c, nil
}

// cause leaves out the SDK's wrapping, and any text of the endpoint's, which can repeat the request.
func cause(err error) error {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return fmt.Errorf("the endpoint answered %s", text.Line(refusal.ErrorCode(), 100))
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return errors.New("the endpoint timed out")
	} else if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}

func (b *Bucket) String() string { return "s3://" + b.bucket + "/" + b.prefix }

// Save implements Target. It is one request, so S3 has all of the file or none. The
// file is made once just for its size, since a copy on disk could crowd out Raft's log.
func (b *Bucket) Save(ctx context.Context, name string, write func(io.Writer) error) (int64, error) {
	var size counter
	if err := write(&size); err != nil {
		return 0, err
	}
	body, feed := io.Pipe()
	written := make(chan measure, 1)
	go func() {
		m, err := measured(feed, write)
		feed.CloseWithError(err)
		written <- m
	}()
	_, err := b.client.PutObject(ctx, &s3.PutObjectInput{Bucket: &b.bucket, Key: new(b.prefix + name), Body: struct{ io.Reader }{body}, ContentLength: new(int64(size))},
		s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
	body.Close()
	if m := <-written; err != nil {
		return 0, cause(err)
	} else if err := m.verify(ctx, b, name); err != nil {
		_ = b.Delete(context.WithoutCancel(ctx), name) // The first failure is the one worth reporting.
		return 0, err
	}
	return int64(size), nil
}

// Open implements Target.
func (b *Bucket) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	object, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.bucket, Key: new(b.prefix + name)})
	if err != nil {
		return nil, cause(err)
	}
	return object.Body, nil
}

// List implements Target.
func (b *Bucket) List(ctx context.Context) (names []string, err error) {
	for pages := s3.NewListObjectsV2Paginator(b.client, &s3.ListObjectsV2Input{Bucket: &b.bucket, Prefix: &b.prefix, Delimiter: new("/")}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, cause(err)
		}
		for _, object := range page.Contents {
			names = append(names, strings.TrimPrefix(aws.ToString(object.Key), b.prefix))
		}
	}
	return names, nil
}

// Delete implements Target.
func (b *Bucket) Delete(ctx context.Context, name string) error {
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.bucket, Key: new(b.prefix + name)})
	return cause(err)
}
