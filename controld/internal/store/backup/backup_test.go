package backup

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var start = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "credentials")
	must(0, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// bucket is behind a handler that may answer in the store's place.
func bucket(t *testing.T, name string, patience time.Duration, meddle func(http.ResponseWriter, *http.Request) bool) *Bucket {
	store := s3mem.New()
	must(0, store.CreateBucket("backups"))
	s3 := gofakes3.New(store).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sent := strings.ToLower(fmt.Sprint(r.Header)); strings.Contains(sent, "x-amz-checksum") || strings.Contains(sent, "aws-chunked") || !strings.Contains(sent, "credential=named/") || !strings.Contains(sent, "/auto/s3/") {
			t.Errorf("Linode would refuse %s", sent)
		}
		if meddle == nil || !meddle(w, r) {
			s3.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return must(NewBucket(config.S3{Endpoint: server.URL, Bucket: name, Prefix: "/a b/ü+c", CredentialsFile: file(t, "access_key=named\nsecret_key=secret")}, patience))
}

func content(w io.Writer) error {
	_, err := w.Write(make([]byte, 1<<20))
	return err
}

func TestOnlyThisClustersOldestArePrunedAndAFailureLeavesNoFile(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "environment")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "environment")
	for _, target := range []Target{Folder(t.TempDir()), bucket(t, "backups", time.Minute, nil)} {
		own := func(hour time.Duration) string { return Name("abc", start.Add(hour*time.Hour)) }
		kept := []string{own(0), own(3), own(1) + ".keep", Name("def", start), "notes.txt"}
		for _, name := range append([]string{own(1), own(2)}, kept...) {
			must(target.Save(t.Context(), name, content))
		}
		calls := 0
		_, err := target.Save(t.Context(), own(4), func(w io.Writer) error {
			if calls++; calls == 1 && strings.HasPrefix(target.String(), "s3:") {
				return content(w)
			}
			must(w.Write(make([]byte, 1<<19)))
			return syscall.ENOSPC
		})
		if !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("%s: %v", target, err)
		}
		must(0, prune(t.Context(), target, own(0), retention{newest: 2})) // The clock has gone back.
		if left := must(target.List(t.Context())); !slices.Equal(left, slices.Sorted(slices.Values(kept))) {
			t.Errorf("%s holds %q", target, left)
		}
		if _, err := Newest(t.Context(), target); err == nil || !strings.Contains(err.Error(), "several clusters") {
			t.Errorf("%s: %v", target, err)
		}
	}
}

func TestAListingOfSeveralPages(t *testing.T) {
	b := bucket(t, "backups", time.Minute, func(_ http.ResponseWriter, r *http.Request) bool {
		r.URL.RawQuery += "&max-keys=2"
		return false
	})
	for hour := range time.Duration(5) {
		must(b.Save(t.Context(), Name("abc", start.Add(hour*time.Hour)), content))
	}
	if got, want := must(Newest(t.Context(), b)), Name("abc", start.Add(4*time.Hour)); got != want {
		t.Errorf("the newest is %s, want %s", got, want)
	}
}

func TestABucketsFailureNamesItsCause(t *testing.T) {
	for want, b := range map[string]*Bucket{
		"NoSuchBucket": bucket(t, "wrong", time.Minute, func(_ http.ResponseWriter, r *http.Request) bool {
			_, _ = io.Copy(io.Discard, r.Body) // Unread, it may reset the connection before the answer arrives.
			return false
		}),
		"timed out": bucket(t, "backups", 50*time.Millisecond, func(_ http.ResponseWriter, r *http.Request) bool {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
			return true
		}),
		"differs from what was written": bucket(t, "backups", time.Minute, func(_ http.ResponseWriter, r *http.Request) bool { return r.Method == http.MethodGet }),
		"307 Temporary Redirect": bucket(t, "backups", time.Minute, func(w http.ResponseWriter, r *http.Request) bool {
			_, _ = io.Copy(io.Discard, r.Body)
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
			return true
		}),
	} {
		if _, err := b.Save(t.Context(), Name("abc", start), content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestCredentialsAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{
		"\ufeff[default]\r\naws_access_key_id = id\r\n\r\naws_secret_access_key = a+/#b\r\n[other]\r\naws_access_key_id = no\r\n",
		"# s3cmd\naccess_key=id\nsecret_key=a+/#b",
		"export AWS_ACCESS_KEY_ID=\"id\"\nexport AWS_SECRET_ACCESS_KEY='a+/#b'\n",
	} {
		if c, err := readCredentials(file(t, text)); err != nil || c.AccessKeyID != "id" || c.SecretAccessKey != "a+/#b" {
			t.Errorf("%q gives %+v, %v", text, c, err)
		}
	}
	for _, text := range []string{"", "hunter2", "secret_key=hunter2"} {
		if _, err := readCredentials(file(t, text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestWhenABackupIsDue(t *testing.T) {
	now, done := start.Add(time.Second), &state.Rotation{Status: v1.RotationStatus{ID: "r", FinishedAt: &metav1.Time{}}}
	for name, c := range map[string]struct {
		failure, after string
		tried          time.Duration
		rotation       *state.Rotation
		want           time.Duration
	}{
		"on schedule":       {want: time.Hour},
		"after a failure":   {failure: "full", rotation: done, want: time.Minute},
		"after a rotation":  {rotation: done, want: time.Second},
		"once after it":     {rotation: done, after: "r", want: time.Hour},
		"during one":        {rotation: &state.Rotation{Status: v1.RotationStatus{ID: "r"}}, want: time.Hour},
		"a clock was ahead": {tried: 48 * time.Hour, want: time.Second},
	} {
		b := &state.Backup{Status: v1.BackupStatus{Every: v1.Duration(time.Hour), Failure: c.failure}, TriedAt: start.Add(c.tried), RotationID: c.after}
		if got := DueAt(b, c.rotation, now).Sub(start); got != c.want {
			t.Errorf("%s: after %s, want %s", name, got, c.want)
		}
	}
}

func TestBackupsAreTroubleWhileTheyFailOrAreOverdue(t *testing.T) {
	b, told := &state.Backup{Status: v1.BackupStatus{Every: v1.Duration(time.Hour), Since: metav1.NewTime(start)}}, ""
	for hour, err := range []error{nil, io.EOF, io.ErrClosedPipe, io.EOF, io.EOF, nil, nil} {
		now := start.Add(time.Duration(hour) * time.Hour)
		if err == nil {
			Outcome{saved: &v1.Backup{At: metav1.NewTime(now)}}.Enter(b)
		} else {
			Outcome{err: err}.Enter(b)
		}
		var waits reason.Waits
		waits.Backups(b.At(now))
		for _, w := range waits {
			told += fmt.Sprint(hour, w.Reason, " ")
		}
	}
	if want := "1BackupFailed 2BackupFailed 3BackupFailed 3BackupOverdue 4BackupFailed 4BackupOverdue "; told != want {
		t.Errorf("told %q, want %q", told, want)
	}
}

// Each try would add a file that nothing can delete.
func TestABackupThatWasSavedIsNotTakenAgainBecausePruningFailed(t *testing.T) {
	b := &state.Backup{Status: v1.BackupStatus{Every: v1.Duration(time.Hour)}}
	began := start.Add(300 * time.Millisecond)
	wantDue := func(rotation *state.Rotation, want time.Duration) {
		t.Helper()
		if got := max(0, DueAt(b, rotation, b.TriedAt).Sub(b.TriedAt)); got != want {
			t.Errorf("due after %s, want %s", got, want)
		}
	}
	// The stored time of a backup has only whole seconds.
	pruningFailed := Outcome{began: began, saved: &v1.Backup{At: metav1.NewTime(start)}, err: io.EOF}
	pruningFailed.Enter(b)
	wantDue(nil, time.Hour)
	wantDue(&state.Rotation{Status: v1.RotationStatus{ID: "r", FinishedAt: &metav1.Time{}}}, 0)
	Outcome{began: began.Add(time.Hour), err: io.EOF}.Enter(b)
	wantDue(nil, time.Minute)

	// What a leader without a schedule has missed, the next makes up for.
	pruningFailed.Enter(b)
	(&Schedule{config: &config.Config{}}).unconfigured(b)
	if now := began.Add(2 * time.Minute); DueAt(b, nil, now).After(now) {
		t.Error("it is not due after a leader that took none")
	}
}

func TestAllOfACredentialIsUsedOrRefused(t *testing.T) {
	const key = "aws_access_key_id = id\naws_secret_access_key = hunter2\n"
	c, err := readCredentials(file(t, "aws_access_key_id = \"id\" # prod\naws_secret_access_key = hunter2 ; since May\naws_session_token = t\naccess_token =\n"))
	if err != nil || c.AccessKeyID != "id" || c.SecretAccessKey != "hunter2" || c.SessionToken != "t" {
		t.Errorf("%+v, %v", c, err)
	}
	for text, want := range map[string]string{
		key + "secret_key = other": "given twice", key + "aws_access_key_id = new": "given twice", key + "role_arn = a": "role_arn",
		key + "hunter2": "not NAME = VALUE", "access_key = id\nsecret_key = hunter2 (prod)": "secret_key has curly quotes or a remark",
		"access_key = id\nsecret_key = “hunter2”":   "curly quotes",
		"access_key = hunter2#prod\nsecret_key = s": "access_key has # or ;",
		"access_key = hunter2;prod\nsecret_key = s": "access_key has # or ;",
		"access_key = $hunter2\nsecret_key = s":     "access_key is a variable",
		key + "[DEFAULT]\naws_access_key_id = new":  "given twice",
		key + "export AWS_PROFILE=other":            "has aws_profile",
		key + "aws_sesion_token = hunter2":          "correct it to aws_session_token",
	} {
		if _, err := readCredentials(file(t, text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}

func TestASecretMayHoldAnyMark(t *testing.T) {
	for written, want := range map[string]string{
		"$a#b;": "$a#b;", "#a": "#a", "key=a": "key=a", "a b": "a b", "'a": "'a", "pä,": "pä,",
		`"a #b" # prod`: "a #b", `'a (b)'`: "a (b)", "a\t# prod": "a",
	} {
		if c, err := readCredentials(file(t, "access_key = tenant$id\nsecret_key = "+written)); err != nil || c.SecretAccessKey != want {
			t.Errorf("%s gives %q, %v", written, c.SecretAccessKey, err)
		}
	}
}

func TestOtherToolsSettingsAreLeftToThem(t *testing.T) {
	const key = "access_key = id\nsecret_key = s\n"
	for _, text := range []string{
		"[default]\n" + key + "access_token =\ngpg_passphrase = p\nkms_key =\nssl_client_key_file =\nhost_bucket = %(bucket)s.example.com\nuse_https = True\n",
		"[other]\naws_access_key_id = $no\nrole_arn = a\n[default]\n" + key + "aws_account_id = 1\nregion = auto\n",
		"[DEFAULT]\n" + key, key + "AWS_PROFILE=\"default\"\nSECRET_KEY_BASE=b\nAWS_SESSION_TOKEN=\"\"\n",
	} {
		if c, err := readCredentials(file(t, text)); err != nil || c.AccessKeyID != "id" || c.SecretAccessKey != "s" {
			t.Errorf("%q gives %+v, %v", text, c, err)
		}
	}
}

func TestABucketsOwnHostLeadsToTheSameFiles(t *testing.T) {
	settings := config.S3{Bucket: "backups", CredentialsFile: file(t, "access_key=a\nsecret_key=b")}
	for endpoint, want := range map[string]string{
		"us-ord-1.linodeobjects.com":                  "https://us-ord-1.linodeobjects.com",
		"backups.us-ord-1.linodeobjects.com":          "https://us-ord-1.linodeobjects.com",
		"https://Backups.us-ord-1.linodeobjects.com/": "https://us-ord-1.linodeobjects.com",
		"backups.example.com":                         "https://backups.example.com",
	} {
		settings.Endpoint = endpoint
		if got := must(NewBucket(settings, time.Second)).endpoint.url; got != want {
			t.Errorf("%s is called at %s, want %s", endpoint, got, want)
		}
	}
	settings.Endpoint = "other.us-ord-1.linodeobjects.com"
	if _, err := NewBucket(settings, time.Second); err == nil || !strings.Contains(err.Error(), "host of bucket other") {
		t.Errorf("another bucket's host gives %v", err)
	}
}
