package revision

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// ProgramOf names the bundle that holds a template's application, if any.
func ProgramOf(t *v1.Template) string {
	if t.Spec.App != nil {
		return t.Spec.App.Bundle
	}
	return ""
}

// BundlesIn returns the digests of the bundles that a resolved template needs.
func BundlesIn(spec *v1.TemplateSpec) (digests []string) {
	if spec.Config != nil {
		digests = append(digests, spec.Config.Resolved.Digest)
	}
	if spec.App != nil && spec.App.Bundle != "" {
		digests = append(digests, spec.App.Digest)
	}
	return digests
}

// resolveApp fills in the application's digest, and drops pins that the template has no use for.
func resolveApp(r state.Reader, spec *v1.TemplateSpec, h *state.History) error {
	app := new(*cmp.Or(spec.App, &v1.App{}))
	if h.Image != nil && h.Image.Name != app.Image {
		h.Image = nil
	}
	if h.PinnedProgram != nil && h.PinnedProgram.Name != app.Bundle {
		h.PinnedProgram = nil
	}
	switch pin, bundle := cmp.Or(h.Image, h.PinnedProgram), state.Bundles.Get(r, app.Bundle); {
	case spec.App == nil:
		return nil
	case pin != nil:
		app.Digest = pin.Value
	case bundle != nil:
		app.Digest = bundle.Spec.Digest
	case app.Image != "":
		return fmt.Errorf("the image %s has no digest yet", app.Image)
	default:
		return &MissingError{Ref: v1.Ref{Kind: v1.KindConfigBundle, Name: app.Bundle}, Program: true}
	}
	spec.App = app
	return nil
}

// pinApp returns an earlier revision's application as an operator writes it, and has it resolve as it did.
func pinApp(r state.Reader, h *state.History, earlier *v1.App) *v1.App {
	if h.PinnedProgram = nil; earlier == nil {
		return nil
	}
	if earlier.Image != "" {
		h.Image = &state.Pin[string]{Name: earlier.Image, Value: earlier.Digest}
	} else if bundle := state.Bundles.Get(r, earlier.Bundle); bundle == nil || bundle.Spec.Digest != earlier.Digest {
		h.PinnedProgram = &state.Pin[string]{Name: earlier.Bundle, Value: earlier.Digest}
	}
	written := new(*earlier)
	written.Digest = ""
	return written
}

// Apps returns the applications that a fleet's machines keep on their disks: the current revision's, and those of the last two
// that completed. So an undo finds its own, also after a revision that failed.
func Apps(h *state.History) (apps []*v1.App) {
	good := 0
	for i, rev := range slices.Backward(h.Revisions) {
		if rev.Completed {
			good++
		}
		if app := rev.Template.Spec.App; app != nil && (rev.Completed && good <= 2 || i == len(h.Revisions)-1) {
			apps = append(apps, app)
		}
	}
	return apps
}
