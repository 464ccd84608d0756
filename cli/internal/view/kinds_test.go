package view

import (
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestEveryKindHasItsDescriptor(t *testing.T) {
	for _, r := range v1.Resources() {
		if _, ok := descriptors[r.Kind]; !ok {
			t.Fatalf("say in kinds.go how the command shows a %s", r.Kind)
		}
		var out strings.Builder
		Describe(terminal.New(&out), Description{Object: r.New()}, time.Now(), true)
		if !strings.HasPrefix(out.String(), strings.ToLower(r.Kind)+"/") {
			t.Errorf("a %s is described as %q", r.Kind, &out)
		}
	}
}
