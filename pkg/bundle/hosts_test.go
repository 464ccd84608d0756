//go:build hosts

package bundle

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

func TestHostIgnoreRulesAgreeWithGit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	several := func(most int, separator string, one func() string) string {
		parts := make([]string, 1+random.IntN(most))
		for i := range parts {
			parts[i] = one()
		}
		return strings.Join(parts, separator)
	}
	rule := func() string {
		return pick("", "", "", "!", "!", "/", "!/", "#", " ") + several(3, "/", func() string {
			return pick("a", "b", "keys", "*", "*", "**", "**", "***", "?", "*.pem", "**.pem", "a*", "*s", "[!a]", "[^a]*", "[a-c]", "[]a]",
				"[[:upper:]]*", "x.pem", `\#c`, `\!c`, `\*`, `c\ `, "é", "??", "k**s")
		}) + pick("", "", "", "/", " ", "\r")
	}
	subfolder := func() string { return several(3, "/", func() string { return pick("a", "b", "keys", "[a]") }) }

	// Each case has a folder of its own, so that one run of git judges them all.
	const cases = 600
	files := map[string]string{}
	for i := range cases {
		top := fmt.Sprint(i)
		for _, dir := range []string{top, path.Join(top, subfolder())} {
			rules := several(4, "\n", rule)
			files[path.Join(dir, IgnoreFile)], files[path.Join(dir, ".gitignore")] = rules, rules
		}
		for range 12 {
			files[path.Join(top, pick("", subfolder(), subfolder()), pick("c", "x.pem", "a.pem", "README", "#c", "!c", "*", "c ", "é", "]"))] = ""
		}
	}
	dir := folder(t, files)
	git := func(input string, args ...string) string {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Stdin, cmd.Stderr = dir, strings.NewReader(input), os.Stderr
		cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "HOME=" + t.TempDir()}
		out, err := cmd.Output()
		must(t, err)
		return string(out)
	}
	git("", "init", "-q", "-b", "main")
	names := slices.Sorted(maps.Keys(files))
	ignored := strings.Split(git(strings.Join(names, "\x00"), "check-ignore", "--no-index", "--stdin", "-z"), "\x00")
	slices.Sort(ignored)
	packed := packedNames(t, dir)
	t.Logf("git leaves out %d of %d files", len(ignored)-1, len(names))
	for _, name := range names {
		_, out := slices.BinarySearch(ignored, name)
		if _, in := slices.BinarySearch(packed, name); in == out && path.Base(name) != IgnoreFile {
			rules := ""
			for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
				rules += fmt.Sprintf(" %s: %q", dir, files[path.Join(dir, IgnoreFile)])
			}
			t.Errorf("%q is packed (%v), unlike in git, under%s", name, in, rules)
		}
	}
}
