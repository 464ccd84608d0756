package shapes

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/internal/level"
)

var (
	update = flag.Bool("update", false, "rewrite testdata/shapes.txt")
	root   = flag.String("root", "../..", "the source to survey")
)

const golden = "testdata/shapes.txt"

// frozen names the golden file as a release left it: level 1 is commit 45dee09,
// and level 2 is 2de752d. Only the name of a Go type may change in it.
func frozen(at int) string { return fmt.Sprintf("testdata/level%d.txt", at) }

func read(t *testing.T, path string) []string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(data)), "\n")
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

func TestShapes(t *testing.T) {
	all, replicated := load(t, *root)
	if *update {
		if err := os.WriteFile(golden, []byte(strings.Join(all.lines(), "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}

	t.Run("they are as recorded", func(t *testing.T) {
		recorded := read(t, golden)
		if gone, added := without(recorded, all.lines()), without(all.lines(), recorded); len(gone)+len(added) > 0 {
			t.Errorf("gone:\n%s\nnew:\n%s\nIf that is meant, run: go test ./test/shapes -update", strings.Join(gone, "\n"), strings.Join(added, "\n"))
		}
	})
	t.Run("no released field has changed", func(t *testing.T) {
		for at := level.First; at < level.Newest; at++ {
			for _, line := range without(read(t, frozen(at)), all.lines()) {
				t.Errorf("level %d stores or sends %q; if only its Go type has a new name, give it that in %s", at, line, frozen(at))
			}
		}
	})
	t.Run("the previous release would drop no replicated field", func(t *testing.T) {
		released := read(t, frozen(level.Newest-1))
		for _, line := range without(replicated.lines(), released) {
			f := replicated.fields[line]
			known := slices.ContainsFunc(released, func(old string) bool { return strings.HasPrefix(old, f.owner+" ") })
			if known && (f.level != strconv.Itoa(level.Newest) || !f.optional) {
				t.Errorf("%q is new, so it needs the tag level:\"%d\", and omitempty or omitzero", line, level.Newest)
			}
		}
	})
}
