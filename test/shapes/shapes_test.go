package shapes

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var (
	update = flag.Bool("update", false, "rewrite testdata/shapes.txt")
	root   = flag.String("root", "../..", "the source to survey")
)

const (
	golden = "testdata/shapes.txt"
	// firstRelease is the golden file as of commit 45dee09. Only the name of a Go type may change in it.
	firstRelease = "testdata/level1.txt"
)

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
	released := read(t, firstRelease)

	t.Run("they are as recorded", func(t *testing.T) {
		recorded := read(t, golden)
		if gone, added := without(recorded, all.lines()), without(all.lines(), recorded); len(gone)+len(added) > 0 {
			t.Errorf("gone:\n%s\nnew:\n%s\nIf that is meant, run: go test ./test/shapes -update", strings.Join(gone, "\n"), strings.Join(added, "\n"))
		}
	})
	t.Run("no released field has changed", func(t *testing.T) {
		for _, line := range without(released, all.lines()) {
			t.Errorf("the first release stores or sends %q; if only its Go type has a new name, give it that in %s", line, firstRelease)
		}
	})
	t.Run("the first release would drop no replicated field", func(t *testing.T) {
		for _, line := range without(replicated.lines(), released) {
			f := replicated.fields[line]
			known := slices.ContainsFunc(released, func(old string) bool { return strings.HasPrefix(old, f.owner+" ") })
			if known && (f.level == "" || !f.optional) {
				t.Errorf("%q is new, so it needs a level tag, and omitempty or omitzero", line)
			}
		}
	})
}
