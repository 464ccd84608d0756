package control

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/test/harness"
	"github.com/skein-fleet/skein/test/internal/fixture"
)

func TestAServersFilesWorkHoweverTheyWereSaved(t *testing.T) {
	store := s3mem.New()
	fake := gofakes3.New(store).Server()
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "Credential=id/") || r.Header.Get("X-Amz-Security-Token") != "session" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		fake.ServeHTTP(w, r)
	}))
	t.Cleanup(s3.Close)
	const access = "aws_access_key_id = id # backups\naws_secret_access_key = secret\naws_session_token = session\n"
	credentials := filepath.Join(t.TempDir(), "s3")
	if err := errors.Join(os.WriteFile(credentials, []byte(access), 0o600), store.CreateBucket("backups")); err != nil {
		t.Fatal(err)
	}
	c := start(t, harness.Options{Config: fmt.Sprintf("backups: {s3: {endpoint: %q, bucket: backups, credentialsFile: %s}}", s3.URL, credentials)})
	c.eventually(func() error { b := c.status().Backups; return equal("a backup", b != nil && b.Last != nil, true) })

	s := c.Leader()
	admin, err := client.LoadConfig(c.AdminConfig)
	c.Must(err)
	split := fmt.Sprintf("current-context: a\ncontexts: [{name: a, context: {cluster: a, user: a}}]\nusers: [{name: a, user: {tokenFile: token}}]\n"+
		"clusters: [{name: a, cluster: {server: %q, certificate-authority: ca.pem}}]\n", admin.Server)
	clean := map[string]string{
		s.ConfigFile: string(c.read(s.ConfigFile)), c.TokenFile: string(c.read(c.TokenFile)), credentials: access,
		c.WriteFile("key", ""): string(c.read(filepath.Join(s.DataDir, "cluster.key"))), c.WriteFile("admin", ""): string(c.read(c.AdminConfig)),
		c.WriteFile("split", ""): split, c.WriteFile("token", ""): admin.Token + "\n", c.WriteFile("ca.pem", ""): string(admin.CA),
	}
	for way := range fixture.Saved("") {
		t.Log(way)
		for path, content := range clean {
			c.Must(os.WriteFile(path, []byte(fixture.Saved(content)[way]), 0o600))
		}
		c.expect(c.controld(s, "verify", "--snapshot", "s3://backups", "--key-file", "key"), 0, "is whole")
		c.expect(c.as("admin", "whoami"), 0, "admin")
		c.expect(c.as("split", "doctor"), 0)
		joiner, err := c.NewServer()
		c.Must(err)
		c.expect(c.controld(joiner, "join", "--token-file", c.WriteFile("join", fixture.Saved(c.skein("cluster token"))[way])), 0, "Joined")
		c.skein("cluster remove " + joiner.Name)
	}

	c.expect(c.as(c.WriteFile("both", strings.Repeat(string(admin.Marshal()), 2)), "whoami"), 1, "several configs")
	c.expect(c.as(c.WriteFile("other", strings.Replace(split, "tokenFile:", "as: ann, tokenFile:", 1)), "whoami"), 1, `has "as"`)
	c.expect(c.as(c.WriteFile("pasted", "```\n"+split), "whoami"), 1, "line 1", "code fence")
	c.expect(c.as(c.WriteFile("cut", strings.Replace(string(admin.Marshal()), "-data: ", "-data: …", 1)), "whoami"), 1, "damaged certificate-authority-data")
	c.WriteFile("token", admin.Token+" # mine\n")
	c.expect(c.as("split", "whoami"), 1, "token has several words")
	c.Must(os.WriteFile(c.TokenFile, []byte(`"`+strings.TrimSpace(clean[c.TokenFile])+`"`), 0o600))
	c.refused("doctor", "has a quote")
}

func TestNothingIsSavedThroughABucketsOwnHost(t *testing.T) {
	store := s3mem.New()
	fake := gofakes3.New(store).Server()
	var uploads atomic.Int32
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path = "/backups" + r.URL.Path; r.Method == http.MethodPut {
			uploads.Add(1)
		}
		fake.ServeHTTP(w, r)
	}))
	t.Cleanup(host.Close)
	credentials := filepath.Join(t.TempDir(), "s3")
	if err := errors.Join(os.WriteFile(credentials, []byte("access_key = a\nsecret_key = b\n"), 0o600), store.CreateBucket("backups")); err != nil {
		t.Fatal(err)
	}
	c := start(t, harness.Options{Config: fmt.Sprintf("backups: {s3: {endpoint: %q, bucket: backups, credentialsFile: %s}}", host.URL, credentials)})
	c.shows("cluster status", "one bucket's own host")
	c.Must(equal("uploads", uploads.Load(), 0))
	c.expect(c.controld(c.Leader(), "verify", "--snapshot", "s3://backups", "--key-file", "none"), 1, "one bucket's own host")
}

func TestARestoreWithTheWrongKeyNamesTheRightOne(t *testing.T) {
	c := start(t, harness.Options{})
	s := c.Leader()
	c.skein("cluster snapshot a.snap")
	right := c.WriteFile("right.key", string(c.read(filepath.Join(s.DataDir, "cluster.key"))))
	id := regexp.MustCompile(`key (\w+) opens it`).FindStringSubmatch(c.expect(c.controld(s, "verify", "--snapshot", "a.snap", "--key-file", right), 0))[1]
	c.Must(s.Wipe())
	c.expect(c.controld(s, "restore", "--snapshot", "a.snap", "--key-file", c.WriteFile("wrong.key", strings.Repeat("0", 64))), 1, "needs key "+id, "nothing was restored")

	damaged := c.read(filepath.Join(c.WorkDir, "a.snap"))
	damaged[100] ^= 1
	c.expect(c.controld(s, "restore", "--snapshot", c.WriteFile("b.snap", string(damaged)), "--key-file", right), 1, "is damaged")
	c.expect(c.controld(s, "restore", "--snapshot", "a.snap", "--key-file", right), 0, "Restored")
}
