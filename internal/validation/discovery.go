package validation

import (
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/memberfile"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	maxDiscoveries   = 20
	maxTemplateBytes = 16 << 10
)

func (r *Report) discovery(at *field.Path, spec *v1.TemplateSpec) {
	files := map[string]bool{}
	if spec.Config != nil {
		for _, s := range spec.Config.Secrets {
			files[path.Clean(s.Path)] = true
		}
	}
	for i, d := range AtMost(r, at, spec.Discovery, maxDiscoveries) {
		at := at.Index(i)
		r.Name(at.Child("fleet"), d.Fleet, maxOwnerName)
		r.writtenFile(at.Child("path"), d.Path, files, "a Secret or another list")
		if len(d.Template) > maxTemplateBytes {
			r.Invalid(at.Child("template"), "has %d bytes; the most is %d", len(d.Template), maxTemplateBytes)
		} else if _, err := memberfile.Parse(d.Template); err != nil {
			r.Invalid(at.Child("template"), "is not a Go text/template: line %s", text.Line(strings.TrimPrefix(err.Error(), "template: discovery:"), 200))
		}
		if len(d.OnChange) > 0 {
			r.Command(at.Child("onChange"), d.OnChange)
		}
	}
}

// writtenFile checks the path of a file that the agent writes, and adds it to those that are taken by others.
func (r *Report) writtenFile(at *field.Path, name string, taken map[string]bool, others string) {
	file := path.Clean(name)
	switch {
	case name == "":
		r.Required(at, "give the file to write")
	case climbs(file) || file == "." || file == "/" || strings.HasSuffix(name, "/") || hasControl(name):
		r.Invalid(at, "%s must name a file: an absolute path, or one inside the agent's state folder", quote(name))
	case taken[file]:
		r.Invalid(at, "%s is already written to %s", others, quote(name))
	}
	taken[file] = true
}
