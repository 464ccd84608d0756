package kinds

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/table"
	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const maxFleetPatterns = 100

var fleetPattern = regexp.MustCompile(`^[-a-z0-9*?^\[\]]{1,100}$`)

func defaultNotifier(o v1.Object) (warnings []string) {
	spec := &o.(*v1.Notifier).Spec
	validation.OrElse(&spec.Format, v1.FormatWebhook)
	if len(spec.Events) == 0 {
		spec.Events = []v1.Topic{v1.TopicTrouble, v1.TopicRollouts}
	}
	return nil
}

func checkNotifier(r *validation.Report, at *field.Path, o v1.Object) {
	spec := &o.(*v1.Notifier).Spec
	r.SecretValue(at.Child("url"), spec.URL)
	if spec.SigningKey != nil {
		r.SecretValue(at.Child("signingKey"), *spec.SigningKey)
	}
	validation.OneOf(r, at.Child("format"), spec.Format, v1.FormatWebhook, v1.FormatSlack)
	for i, topic := range spec.Events {
		validation.OneOf(r, at.Child("events").Index(i), topic, v1.TopicTrouble, v1.TopicRollouts, v1.TopicScaling)
	}
	for i, pattern := range validation.AtMost(r, at.Child("fleets"), spec.Fleets, maxFleetPatterns) {
		if _, err := path.Match(pattern, ""); err != nil || !fleetPattern.MatchString(pattern) {
			r.Invalid(at.Child("fleets").Index(i), "%.80q can match no fleet; write a name without its kind, or a pattern such as shop-*", pattern)
		}
	}
}

func notifierUses(o v1.Object) []Use {
	spec := &o.(*v1.Notifier).Spec
	uses := []Use{secretAt(specPath.Child("url", "secret"), spec.URL.Secret)}
	if spec.SigningKey != nil {
		uses = append(uses, secretAt(specPath.Child("signingKey", "secret"), spec.SigningKey.Secret))
	}
	return uses
}

func notifierCells(o v1.Object, c table.Common) []table.Cell {
	n := o.(*v1.Notifier)
	topics := each.Map(n.Spec.Events, func(topic v1.Topic) string { return string(topic) })
	var delivered string
	if last := n.Status.LastDelivery; last != nil {
		delivered = table.Age(last.At.Time, c.Now)
	}
	return []table.Cell{
		c.Name, table.Plain("Format", string(n.Spec.Format)), table.Plain("Events", strings.Join(topics, ",")), table.Wide("Fleets", strings.Join(n.Spec.Fleets, ",")),
		table.Plain("Delivered", delivered), table.Plain("Backlog", fmt.Sprint(n.Status.Backlog)), table.Wide("Dropped", fmt.Sprint(n.Status.Dropped)),
		table.Wide("Refused", fmt.Sprint(n.Status.Refused)), c.Age, table.Waiting(n.Status.Waiting),
	}
}
