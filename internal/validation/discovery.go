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

func (r *report) discovery(at *field.Path, spec *v1.TemplateSpec) {
	if r.tooMany(at, len(spec.Discovery), maxDiscoveries) {
		return
	}
	files := map[string]bool{}
	if spec.Config != nil {
		for _, s := range spec.Config.Secrets {
			files[path.Clean(s.Path)] = true
		}
	}
	for i, d := range spec.Discovery {
		at := at.Index(i)
		r.name(at.Child("fleet"), d.Fleet, maxOwnerName)
		r.writtenFile(at.Child("path"), d.Path, files, "a Secret or another list")
		if len(d.Template) > maxTemplateBytes {
			r.invalid(at.Child("template"), "has %d bytes; the most is %d", len(d.Template), maxTemplateBytes)
		} else if _, err := memberfile.Parse(d.Template); err != nil {
			r.invalid(at.Child("template"), "is not a Go text/template: line %s", text.Line(strings.TrimPrefix(err.Error(), "template: discovery:"), 200))
		}
		if len(d.OnChange) > 0 {
			r.command(at.Child("onChange"), d.OnChange)
		}
	}
}

// writtenFile checks the path of a file that the agent writes, and adds it to those that are taken by others.
func (r *report) writtenFile(at *field.Path, name string, taken map[string]bool, others string) {
	file := path.Clean(name)
	switch {
	case name == "":
		r.required(at, "give the file to write")
	case climbs(file) || file == "." || file == "/" || strings.HasSuffix(name, "/") || hasControl(name):
		r.invalid(at, "%s must name a file: an absolute path, or one inside the agent's state folder", quote(name))
	case taken[file]:
		r.invalid(at, "%s is already written to %s", others, quote(name))
	}
	taken[file] = true
}
