package config

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Backups schedules backups, if it has a Dir or an S3.
type Backups struct {
	Every v1.Duration `json:"every"`
	Keep  int         `json:"keep"`
	Dir   string      `json:"dir"`
	S3    S3          `json:"s3"`
}

// S3 is a place in a bucket, and the way to it.
type S3 struct {
	Endpoint        string `json:"endpoint"`
	Bucket          string `json:"bucket"`
	Prefix          string `json:"prefix"`
	CredentialsFile string `json:"credentialsFile"`
	// Region is what requests are signed for. Linode takes the default, auto.
	Region string `json:"region"`
}

var defaultBackups = Backups{Every: v1.Duration(time.Hour), Keep: 48}

// Target names where backups go, and is empty if there are none.
func (b Backups) Target() string {
	if b.S3 != (S3{}) {
		return "s3://" + path.Join(b.S3.Bucket, b.S3.Prefix)
	}
	return b.Dir
}

// URL returns the endpoint. A bare host means HTTPS.
func (s S3) URL() (string, error) {
	endpoint := s.Endpoint
	if !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint
	}
	u, err := url.Parse(endpoint)
	if err != nil || !isHost(u.Hostname()) || u.Scheme != "https" && u.Scheme != "http" || u.User != nil || u.RawQuery != "" || strings.Trim(u.Path, "/") != "" {
		return "", errors.New("the S3 endpoint must be a host or its URL, without the bucket, such as us-ord-1.linodeobjects.com")
	}
	return u.Scheme + "://" + u.Host, nil
}

// bucketHost is how Cloud Manager shows a bucket: its name, before the host of its region.
var bucketHost = regexp.MustCompile(`^(https?://)(.+)\.([^.]+\.linodeobjects\.com\.?(?::\d+)?)$`)

// ServiceURL is URL without the bucket's name. Requests name the bucket in their
// paths, which the bucket's own host would take for a folder.
func (s S3) ServiceURL() (string, error) {
	endpoint, err := s.URL()
	parts := bucketHost.FindStringSubmatch(strings.ToLower(endpoint))
	if parts == nil {
		return endpoint, err
	}
	scheme, bucket, service := parts[1], parts[2], parts[3]
	if bucket != s.Bucket {
		return "", fmt.Errorf("the S3 endpoint is the host of bucket %s, but the bucket is given as %s; correct the bucket, or give the endpoint %s", bucket, s.Bucket, service)
	}
	return scheme + service, nil
}

var bucketName = regexp.MustCompile(`^[a-z0-9][-a-z0-9.]{1,61}[a-z0-9]$`)

func (b Backups) check(need func(ok bool, format string, args ...any)) {
	need(b.Every.Std() >= time.Second, "backups.every: must be at least 1s")
	need(b.Keep > 0, "backups.keep: must be at least 1")
	need(b == defaultBackups || b.Target() != "", "backups: give dir or s3, to say where they go")
	if b.S3 == (S3{}) {
		return
	}
	_, err := b.S3.URL()
	need(b.Dir == "", "backups: give dir or s3, not both")
	need(err == nil, "backups.s3.endpoint: %v", err)
	need(bucketName.MatchString(b.S3.Bucket), "backups.s3.bucket: %q must be 3 to 63 lower-case letters, digits, hyphens and dots", b.S3.Bucket)
	need(b.S3.CredentialsFile != "", "backups.s3.credentialsFile: must name the file that holds the access key")
}
