package terminal

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
)

func TestOnlyThePrintersOwnColoursSurvive(t *testing.T) {
	var out strings.Builder
	p := &Printer{w: &out, colour: true}
	p.Printf("%s %s %s", p.Style(Bad, "a\x1b[2J"), errors.New("b\u009b\r"), "%d")
	if want := "\x1b[31ma[2J\x1b[m b %d"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}

func TestAPipeGetsOneLineForEachChange(t *testing.T) {
	var out strings.Builder
	progress := New(&out).Progress()
	for _, step := range [][2]string{{"0/2", "1s"}, {"0/2", "2s"}, {"1/2", "3s"}} {
		progress.Show(Task{Name: "web", Summary: step[0], Notes: []Note{{Text: "booting", Age: step[1]}}})
	}
	progress.Clear()
	if want := "T web: 0/2\nT web: booting\nT web: 1/2\n"; regexp.MustCompile(`\d\d:\d\d:\d\d`).ReplaceAllString(out.String(), "T") != want {
		t.Errorf("got %q", out.String())
	}
}

// A line that the terminal wrapped by itself would be left behind by the next redraw.
func TestBarsNeverPassTheTerminalsWidth(t *testing.T) {
	long := strings.Repeat("機械", 60) + "\n" + strings.Repeat("word ", 40)
	progress := (&Printer{colour: true}).Progress()
	for _, line := range progress.lines(Task{Name: long, Done: 9, Total: 3, Notes: []Note{{Text: long, Age: "1s"}}}, 79) {
		if ansi.StringWidth(line) > 79 || strings.Contains(line, "\n") {
			t.Errorf("too wide: %q", line)
		}
	}
}
