package api

import (
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// A selector is tried on every object, so its size is bounded.
const maxRequirements, maxSelectorBytes = 100, 64 << 10

var errLargeSelector = refuse.BadRequest("the selectors may have at most %d requirements, and %d KiB; select by a label that the objects share", maxRequirements, maxSelectorBytes>>10)

// labelSelector reads every label selector that the API takes. What names it in an error.
func labelSelector(what, text string) (labels.Selector, error) {
	if len(text) > maxSelectorBytes {
		return nil, errLargeSelector
	}
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, refuse.BadRequest("%s: %.300v; write a selector such as app=shop", what, err)
	}
	if requirements, _ := selector.Requirements(); len(requirements) > maxRequirements {
		return nil, errLargeSelector
	}
	return selector, nil
}

func fieldsOf(o v1.Object) fields.Set {
	set := fields.Set{}
	if own := admit.KindOf(v1.RefOf(o).Kind).Fields; own != nil {
		set = own(o)
	}
	set["metadata.name"], set["metadata.namespace"] = o.GetName(), ""
	return set
}

// selector returns what a list or a watch selects.
func (r *request) selector(kind string) (func(v1.Object) bool, error) {
	query := r.URL.Query()
	byLabel, err := labelSelector("labelSelector", query.Get("labelSelector"))
	if err != nil {
		return nil, err
	}
	byField, err := fields.ParseAndTransformSelector(query.Get("fieldSelector"), r.coreField)
	if err != nil {
		return nil, apierrors.NewBadRequest("fieldSelector: " + err.Error())
	}
	if byLabels, _ := byLabel.Requirements(); len(byLabels)+len(byField.Requirements()) > maxRequirements {
		return nil, errLargeSelector
	}
	resource := kinds.Of(kind)
	known := fieldsOf(resource.New())
	for _, requirement := range byField.Requirements() {
		if !known.Has(requirement.Field) {
			return nil, refuse.BadRequest("fieldSelector: %s cannot be selected by %q; use %s", resource.Plural, requirement.Field, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
	return func(o v1.Object) bool {
		return byLabel.Matches(labels.Set(o.GetLabels())) && (byField.Empty() || byField.Matches(fieldsOf(o)))
	}, nil
}
