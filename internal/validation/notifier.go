package validation

import (
	"path"

	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const maxFleetPatterns = 100

func defaultNotifier(spec *v1.NotifierSpec) {
	orElse(&spec.Format, v1.FormatWebhook)
	if len(spec.Events) == 0 {
		spec.Events = []v1.Topic{v1.TopicTrouble, v1.TopicRollouts}
	}
}

func (r *report) notifier(at *field.Path, spec *v1.NotifierSpec) {
	r.secretValue(at.Child("url"), spec.URL)
	if spec.SigningKey != nil {
		r.secretValue(at.Child("signingKey"), *spec.SigningKey)
	}
	oneOf(r, at.Child("format"), spec.Format, v1.FormatWebhook, v1.FormatSlack)
	for i, topic := range spec.Events {
		oneOf(r, at.Child("events").Index(i), topic, v1.TopicTrouble, v1.TopicRollouts, v1.TopicScaling)
	}
	if r.tooMany(at.Child("fleets"), len(spec.Fleets), maxFleetPatterns) {
		return
	}
	for i, pattern := range spec.Fleets {
		if _, err := path.Match(pattern, ""); err != nil || !fleetPattern.MatchString(pattern) {
			r.invalid(at.Child("fleets").Index(i), "%s can match no fleet; write a name without its kind, or a pattern such as shop-*", quote(pattern))
		}
	}
}

func (r *report) secretValue(at *field.Path, v v1.SecretValue) {
	if v.Secret == (v1.SecretKey{}) {
		r.required(at, "put the value in a Secret, and write {secret: {name: NAME, key: KEY}}")
		return
	}
	r.name(at.Child("secret", "name"), v.Secret.Name, maxName)
	r.secretKey(at.Child("secret", "key"), v.Secret.Key)
}
