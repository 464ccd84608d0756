package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/test/harness"
)

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := fs.ReadFile(os.DirFS(harness.Root(t)), name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func files(t *testing.T, patterns ...string) (names []string) {
	t.Helper()
	for _, pattern := range patterns {
		found, _ := fs.Glob(os.DirFS(harness.Root(t)), pattern)
		names = append(names, found...)
	}
	return names
}

// captures returns the first group of every match in the files, and fails if there is none.
func captures(t *testing.T, pattern string, names ...string) (found []string) {
	t.Helper()
	for _, name := range names {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(read(t, name), -1) {
			found = append(found, match[1])
		}
	}
	if len(found) == 0 {
		t.Fatalf("nothing matches %s in %v", pattern, names)
	}
	return found
}

func pages(t *testing.T) []string { return files(t, "README.md", "docs/*.md", "docs/*/*.md") }

var (
	link        = regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(read(t, page), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = path.Join(path.Dir(page), match[1])
			}
			named := func(heading string) bool {
				return anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
			}
			if len(files(t, target)) == 0 || anchor != "" && !slices.ContainsFunc(captures(t, `(?m)^#+ (.*)`, target), named) {
				t.Errorf("%s has the dead link %s", page, match[0])
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	for _, page := range pages(t)[1:] {
		if !strings.Contains(read(t, "README.md"), "]("+page+")") {
			t.Errorf("the README does not link to %s", page)
		}
	}
}

func TestTheTestsThatTheManualNamesExist(t *testing.T) {
	tests := captures(t, `(?m)^func (Test\w+)`, files(t, "*/*/*_test.go", "*/*/*/*_test.go", "*/*/*/*/*_test.go", "*/*/*/*/*/*_test.go")...)
	for _, name := range captures(t, "`(Test\\w+)`", pages(t)...) {
		if !slices.Contains(tests, name) {
			t.Errorf("there is no %s", name)
		}
	}
}

func TestEveryReasonForWaitingIsInTheManual(t *testing.T) {
	explained := captures(t, "`(\\w+)`", "docs/troubleshooting.md", "docs/linode.md", "docs/monitoring.md")
	for _, reason := range slices.Concat(
		captures(t, `Reason = "(\w+)"`, files(t, "controld/internal/model/reason/*.go")...),
		captures(t, `Fault = "(\w+)"`, "controld/internal/linode/cloud/error.go"),
	) {
		if !slices.Contains(explained, reason) {
			t.Errorf("the manual does not explain %s", reason)
		}
	}
}
