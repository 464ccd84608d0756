package dashboard

import (
	"io/fs"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/cli/internal/live"
)

func TestAdviceComesFromTheManual(t *testing.T) {
	advice := readAdvice()
	if len(advice) < 50 || advice["UpdateFailed"] == "" || advice["UpdateFailed"] != advice["ConfigFailed"] {
		t.Errorf("%d reasons have advice, and UpdateFailed has %q", len(advice), advice["UpdateFailed"])
	}
	for _, fault := range strings.Fields("NoCapacity AccountLimit BadToken MissingScope WrongAccount InvalidField RateLimited NotFound LabelTaken LinodeUnreachable LinodeOutage") {
		if advice[fault] == "" {
			t.Errorf("Linode's %s has no advice", fault)
		}
	}
	if want := "See the token (docs/linode.md)"; advice["MissingScope"] != want {
		t.Errorf("got %q, want %q", advice["MissingScope"], want)
	}
	for reason, text := range advice {
		if strings.Contains(text, "](") {
			t.Errorf("the advice for %s has Markdown: %s", reason, text)
		}
	}
}

func TestAChartHasAGapWhereAValueIsMissing(t *testing.T) {
	at := func(s int64) time.Time { return time.Unix(s, 0) }
	samples := []live.Sample{{At: at(0), Cost: new(0.0)}, {At: at(2)}, {At: at(4), Cost: new(10.0)}}
	if c := charts(samples)[1]; c.Line != "M0.0 79.0H100.0M200.0 7.0H300.0" || c.Now != "$10" {
		t.Errorf("got %+v", c)
	}
}

func TestAnyPageNumberGivesAPage(t *testing.T) {
	for _, c := range []struct {
		query       string
		total, want int
	}{{"", 0, 0}, {"page=x", 250, 100}, {"page=-1", 250, 100}, {"page=3", 250, 50}, {"page=99999999999999999999", 250, 50}} {
		if got, _ := paged(make([]int, c.total), &url.URL{RawQuery: c.query}); len(got) != c.want {
			t.Errorf("%q of %d has %d rows, want %d", c.query, c.total, len(got), c.want)
		}
	}
}

func TestTheAssetsAreSmall(t *testing.T) {
	names, _ := fs.Glob(files, "assets/*")
	nested, _ := fs.Glob(files, "assets/*/*")
	total := 0
	for _, name := range append(names, nested...) {
		data, _ := files.ReadFile(name)
		total += len(data)
	}
	if total == 0 || total > 200_000 {
		t.Errorf("the assets take %d bytes", total)
	}
}
