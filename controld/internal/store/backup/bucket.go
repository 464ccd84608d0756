package backup

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/server/config"
)

// Bucket is a target in S3, or in a service like it.
type Bucket struct {
	endpoint       endpoint
	bucket, prefix string
	// partBytes is the most that one request carries.
	partBytes int64
}

var (
	// errNoSuchKey answers a listing when the endpoint has taken the bucket's name for a file's.
	errNoSuchKey  = refusal{http.StatusNotFound, "NoSuchKey"}
	errBucketHost = errors.New("the S3 endpoint is one bucket's own host; take the bucket's name off its start")
)

// NewBucket reads the credentials, and calls nothing yet. A call fails once the
// endpoint has been silent for the patience.
func NewBucket(settings config.S3, patience time.Duration) (b *Bucket, err error) {
	b = &Bucket{bucket: settings.Bucket, partBytes: maxPartBytes}
	if prefix := strings.Trim(settings.Prefix, "/"); prefix != "" {
		b.prefix = prefix + "/"
	}
	if b.endpoint, err = newEndpoint(settings, patience); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Bucket) String() string          { return "s3://" + b.path("") }
func (b *Bucket) path(name string) string { return b.bucket + "/" + b.prefix + name }

// Save implements Target. S3 has all of the file or none. The
// file is made once just for its size, since a copy on disk could crowd out Raft's log.
func (b *Bucket) Save(ctx context.Context, name string, write func(io.Writer) error) (int64, error) {
	// At a bucket's own host the upload would succeed, but under another name.
	probe, err := b.endpoint.call(ctx, http.MethodGet, b.bucket, url.Values{"list-type": {"2"}, "prefix": {b.prefix}, "max-keys": {"1"}}, nil, 0)
	if err == nil {
		probe.Close()
	} else if errors.Is(err, errNoSuchKey) {
		return 0, errBucketHost
	} else if _, answered := errors.AsType[refusal](err); !answered { // A key that may not list can still save.
		return 0, err
	}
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
	err = b.upload(ctx, name, body, int64(size))
	body.Close()
	m := <-written
	if err != nil {
		return 0, err
	}
	if err := m.verify(ctx, b, name); err != nil {
		_ = b.Delete(context.WithoutCancel(ctx), name) // The first failure is the one worth reporting.
		return 0, err
	}
	return int64(size), nil
}

// Open implements Target.
func (b *Bucket) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	return b.endpoint.call(ctx, http.MethodGet, b.path(name), nil, nil, 0)
}

// List implements Target.
func (b *Bucket) List(ctx context.Context) (names []string, err error) {
	for query := (url.Values{"list-type": {"2"}, "prefix": {b.prefix}, "delimiter": {"/"}}); ; {
		answer, err := b.endpoint.call(ctx, http.MethodGet, b.bucket, query, nil, 0)
		if errors.Is(err, errNoSuchKey) {
			return nil, errBucketHost
		} else if err != nil {
			return nil, err
		}
		var page struct {
			XMLName xml.Name `xml:"ListBucketResult"`
			Keys    []string `xml:"Contents>Key"`
			Next    string   `xml:"NextContinuationToken"`
		}
		err = xml.NewDecoder(io.LimitReader(answer, maxAnswer)).Decode(&page)
		if answer.Close(); err != nil {
			return nil, fmt.Errorf("read the bucket's listing: %w", err)
		}
		for _, key := range page.Keys {
			names = append(names, strings.TrimPrefix(key, b.prefix))
		}
		if page.Next == "" || page.Next == query.Get("continuation-token") {
			return names, nil
		}
		query.Set("continuation-token", page.Next)
	}
}

// Delete implements Target.
func (b *Bucket) Delete(ctx context.Context, name string) error {
	answer, err := b.endpoint.call(ctx, http.MethodDelete, b.path(name), nil, nil, 0)
	if err != nil {
		return err
	}
	return answer.Close()
}
