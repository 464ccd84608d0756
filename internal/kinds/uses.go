package kinds

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/secretkeys"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Use is a reference to another object, or to one key of a Secret.
type Use struct {
	v1.Ref
	Key string
	// At, if set, is the field that holds the reference. An apply then checks that it leads somewhere.
	At *field.Path
}

// Uses lists what an object refers to.
func Uses(o v1.Object) []Use {
	if uses := Of(NameOf(o)).Uses; uses != nil {
		return uses(o)
	}
	return nil
}

func secretAt(at *field.Path, key v1.SecretKey) Use {
	return Use{Ref: v1.Ref{Kind: v1.KindSecret, Name: key.Name}, Key: key.Key, At: at}
}

func files(spec *v1.TemplateSpec) []Use {
	return each.Map(secretkeys.Files(spec), func(f v1.SecretFile) Use { return secretAt(nil, v1.SecretKey{Name: f.Name, Key: f.Key}) })
}

// ownerUses is empty for a set or deployment below a fleet, since the fleet speaks for it.
func ownerUses(o v1.Object) []Use {
	if len(o.GetOwnerReferences()) > 0 {
		return nil
	}
	spec := &o.(v1.Owner).SetSpec().Template.Spec
	uses := files(spec)
	for _, token := range secretkeys.OfQueries(o.(v1.Owner)) {
		uses = append(uses, secretAt(nil, token))
	}
	if from := spec.ProviderSpec.ValueFrom; from != nil {
		uses = append(uses, Use{Ref: v1.Ref{Kind: v1.KindMachineClass, Name: from.MachineClass.Name}})
	}
	if spec.Config != nil {
		uses = append(uses, Use{Ref: v1.Ref{Kind: v1.KindConfigBundle, Name: spec.Config.Bundle}})
	}
	if app := spec.App; app != nil && app.Bundle != "" {
		uses = append(uses, Use{Ref: v1.Ref{Kind: v1.KindConfigBundle, Name: app.Bundle}})
	} else if app != nil && app.PullSecret != "" {
		uses = append(uses, secretAt(nil, v1.SecretKey{Name: app.PullSecret, Key: host.PullUsername}), secretAt(nil, v1.SecretKey{Name: app.PullSecret, Key: host.PullPassword}))
	}
	return uses
}
