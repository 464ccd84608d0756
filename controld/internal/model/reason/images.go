package reason

import (
	"fmt"

	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// A new machine could not pull its fleet's image.
const (
	ImageGone   Reason = "ImageGone"
	ImageDenied Reason = "ImageDenied"
)

// LostImage adds what the registry last said of the current revision's image, if that is trouble.
func (w *Waits) LostImage(h *state.History) {
	app, lost := h.Current().Template.Spec.App, h.LostImage
	if app == nil || lost.Digest == "" || lost.Digest != app.Digest {
		return
	}
	const so = ", so a new machine could not start"
	switch {
	case !lost.Denied:
		w.Trouble(ImageGone, fmt.Sprintf("the registry no longer has %s as it was applied (%.19s)"+so, app.Image, app.Digest), "you push that very image again, or apply one that exists")
	case app.PullSecret == "":
		w.Trouble(ImageDenied, "the registry now denies access to "+app.Image+so, "you make the image public again, or give the fleet a pullSecret")
	default:
		w.Trouble(ImageDenied, "the registry now denies access to "+app.Image+" with secret/"+app.PullSecret+so, "you apply that Secret with a username and password that may pull it")
	}
}
