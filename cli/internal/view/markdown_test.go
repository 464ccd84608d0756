package view

import (
	"slices"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestMarkdownKeepsValuesInsideTheirFenceAndFitsAComment(t *testing.T) {
	const hostile = "x\n````\n@team <img src=x> | [a](b)"
	ref := v1.Ref{Kind: v1.KindMachinePool, Name: "web"}
	item := v1.Applied{Ref: ref, Action: v1.Configured, Fields: []v1.FieldChange{{Path: "facts." + hostile, New: hostile}}}
	var out strings.Builder
	Markdown(terminal.New(&out), v1.Plan{Items: slices.Repeat([]v1.Applied{item}, 5000), Owners: slices.Repeat([]v1.OwnerPlan{{Ref: ref, Notes: []string{hostile}}}, 5000)}, nil, hostile)
	for i, part := range strings.Split(out.String(), "\n`````") {
		if inside := i%2 == 1; strings.Contains(part, "@team") != inside {
			t.Errorf("part %d: %.300s", i, part)
		}
	}
	if out.Len() > 65536 || !strings.Contains(out.String(), "more lines") {
		t.Errorf("%d bytes", out.Len())
	}
}
