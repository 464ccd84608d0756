package validation

import (
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/bundle"
)

// Bundle checks a bundle's spec.
func (r *Report) Bundle(at *field.Path, b *v1.BundleSpec) {
	if b.Engine == "" {
		r.Required(at.Child("engine"), "write puppet, ansible, exec or files")
	} else {
		OneOf(r, at.Child("engine"), b.Engine, host.EnginePuppet, host.EngineAnsible, host.EngineExec, host.EngineFiles)
	}
	if b.Path == "" && b.Digest == "" {
		r.Required(at.Child("path"), "give the folder to pack, or the digest of an uploaded bundle")
	}
	r.digest(at.Child("digest"), b.Digest)
	r.include(at.Child("include"), b)
	if len(b.Setup) > 0 && b.Engine == host.EngineFiles {
		r.Forbidden(at.Child("setup"), "a bundle with engine: files runs nothing; prepare the machine with a second bundle, under config")
	} else if len(b.Setup) > 0 {
		r.Command(at.Child("setup"), b.Setup)
	}
	if p := b.Puppet; p != nil {
		if b.Engine != host.EnginePuppet {
			r.Forbidden(at.Child("puppet"), "needs engine: puppet")
		}
		r.inside(at.Child("puppet", "manifest"), p.Manifest)
		r.inside(at.Child("puppet", "hieraConfig"), p.HieraConfig)
		for dir := range strings.SplitSeq(p.ModulePath, ":") {
			r.inside(at.Child("puppet", "modulePath"), dir)
		}
	}
	if a := b.Ansible; a != nil {
		if b.Engine != host.EngineAnsible {
			r.Forbidden(at.Child("ansible"), "needs engine: ansible")
		}
		r.inside(at.Child("ansible", "playbook"), a.Playbook)
	}
}

// include is never stored: a server takes no bundle without a digest.
func (r *Report) include(at *field.Path, b *v1.BundleSpec) {
	if len(b.Include) > 0 && b.Digest != "" {
		r.Forbidden(at, "cannot add to a bundle that is packed already; give path in place of digest, and use `skein apply`")
	}
	names := AtMost(r, at, sortedKeys(b.Include), maxListed)
	for i, name := range names {
		outer, nested := each.Find(names[:i], func(outer string) bool { return strings.HasPrefix(name, outer+"/") })
		switch {
		case !bundle.ValidFolder(name) || hasControl(name):
			r.Invalid(at.Key(name), "the key is the folder's name inside the bundle; write a plain relative path, such as lib or modules/shared")
		case nested:
			r.Invalid(at.Key(name), "is inside %s, which is also included; give it another name", quote(outer))
		case b.Include[name] == "":
			r.Required(at.Key(name), "give the folder to pack, relative to the manifest")
		}
	}
}

func (r *Report) digest(at *field.Path, digest string) {
	if digest != "" && !bundle.ValidDigest(digest) {
		r.Invalid(at, `must be "sha256:" and 64 lower-case hex digits`)
	}
}

func (r *Report) inside(at *field.Path, name string) {
	if path.IsAbs(name) || climbs(name) || hasControl(name) {
		r.Invalid(at, "%s must be a relative path that stays inside the bundle", quote(name))
	}
}

func climbs(name string) bool {
	clean := path.Clean(name)
	return clean == ".." || strings.HasPrefix(clean, "../")
}
