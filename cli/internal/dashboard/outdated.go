package dashboard

import (
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/cli/internal/live"
)

// outdated says why what the pages show may no longer be true. It is empty while they are live.
func outdated(s *live.Snapshot, now time.Time) string {
	known := "This is what was known at " + stamp(s.HeardAt) + "."
	var answer apierrors.APIStatus
	switch {
	case apierrors.IsUnauthorized(s.Err):
		return "The servers no longer accept your token, so nothing here is updated."
	case !s.Loaded:
		return ""
	case errors.As(s.Err, &answer):
		return fmt.Sprintf("The servers answer with an error: %v. %s", s.Err, known)
	case s.Err != nil || s.Overdue(now):
		return "No server answers. " + known + " Machines keep running meanwhile."
	case !s.Cluster.Quorum:
		return "The servers have no quorum, so what is shown may be old."
	case s.WatchErr != nil:
		return fmt.Sprintf("Changes are not arriving, so what is shown may be old: %v. The dashboard keeps trying.", s.WatchErr)
	}
	return ""
}

// banners is the empty page that those which are read only once ask for.
func banners(*request) (page, error) { return page{template: "nothing"}, nil }
