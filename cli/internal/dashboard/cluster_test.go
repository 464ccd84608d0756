package dashboard

import (
	"html"
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestTheClusterPageTellsOfBackupsAndRotations(t *testing.T) {
	ago := func(d time.Duration) metav1.Time { return metav1.NewTime(time.Now().Add(-d)) }
	schedule := v1.BackupStatus{Every: v1.Duration(time.Hour), Target: "s3://vault/skein/", Since: ago(5 * time.Hour)}
	working, failing := schedule, schedule
	working.Last = &v1.Backup{Name: "skein-1.snap", At: ago(20 * time.Minute), Server: "one", KeyID: "k1"}
	failing.Overdue, failing.Failure = true, "the endpoint answered 403 <b>AccessDenied</b>"
	moving := v1.RotationStatus{Of: v1.RotatedCA, Phase: v1.RotationMove, From: "old", To: "new", By: "ann", StartedAt: ago(30 * time.Minute)}
	waiting, done := moving, moving
	waiting.Waiting = "`skein cluster rotate-ca --finish`; until then both CAs work"
	done.Of, done.Phase, done.FinishedAt = v1.RotatedKey, v1.RotationDone, new(ago(25*time.Minute))

	templates := parseTemplates("")
	blocks, tags := regexp.MustCompile(`</?(dt|dd|h2)>`), regexp.MustCompile(`<[^>]*>`)
	for _, c := range []struct {
		status v1.ClusterStatus
		want   string
	}{
		{v1.ClusterStatus{Backups: &working}, "Backups Schedule every 1h to s3://vault/skein/ Last 20m ago, by one, with key k1 File skein-1.snap Linode"},
		{v1.ClusterStatus{Backups: &failing}, "Last none since the schedule began 5h ago Overdue Latest try Failed the endpoint answered 403 <b>AccessDenied</b>"},
		{v1.ClusterStatus{Rotation: &moving}, "Rotation of the CA Change from old to new Started 30m ago, by ann Phase Move"},
		{v1.ClusterStatus{Rotation: &waiting}, "Phase Move Waits for skein cluster rotate-ca --finish; until then both CAs work"},
		{v1.ClusterStatus{Rotation: &done}, "Last rotation of the cluster key Change from old to new Started 30m ago, by ann Finished 25m ago"},
	} {
		var page strings.Builder
		if err := templates.ExecuteTemplate(&page, "cluster", clusterData{ClusterStatus: c.status}); err != nil {
			t.Fatal(err)
		}
		words := tags.ReplaceAllString(blocks.ReplaceAllString(page.String(), " "), "")
		if got := html.UnescapeString(strings.Join(strings.Fields(words), " ")); !strings.Contains(got, c.want) {
			t.Errorf("the page lacks %q:\n%s", c.want, got)
		}
	}
}
