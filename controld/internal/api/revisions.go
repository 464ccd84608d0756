package api

import (
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/api/redact"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func revisions(r *request) error {
	owner, err := r.findOwner(r.view)
	if err != nil {
		return err
	}
	h := state.HistoryOf(r.view, state.FleetOf(owner))
	var list v1.Items[v1.Revision]
	for _, rev := range revision.Entries(r.view, h) {
		list.Items = append(list.Items, v1.Revision{
			Number: rev.Number, CreatedAt: metav1.NewTime(rev.CreatedAt), Current: rev.Number == h.Current().Number, Completed: rev.Completed && !rev.Returning,
			Failed: rev.Failed, Stopped: rev.Stopped, User: rev.User, Message: rev.Message, ReturnsTo: rev.ReturnsTo, Note: rev.Note, Changes: redact.HeaderValues(rev.Changes),
		})
	}
	return reply(r, http.StatusOK, list)
}
