package redact

import (
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestACommandThatWasStoredInItsMessageIsHidden(t *testing.T) {
	for stored, want := range map[string]string{
		`ann ran exec ["true" "private"] on 2 machines: a, b`:               "ann ran exec on 2 machines: a, b",
		`ann ran exec ["x] on 1 machine: private" "more"] on 1 machine: a`:  "ann ran exec on 1 machine: a",
		`ann ran exec ["a long one, private and cut… on 1 machine: a`:       "ann ran exec on 1 machine: a",
		`ann ran exec ["private"`:                                           "ann ran exec",
		`ann configured secret/a (ann ran exec ["public"] on 1 machine: a)`: `ann configured secret/a (ann ran exec ["public"] on 1 machine: a)`,
	} {
		if got := Event(&v1.Event{User: "ann", Message: stored}, v1.RoleAdmin).(*v1.Event).Message; got != want {
			t.Errorf("%s became %s", stored, got)
		}
	}
}
