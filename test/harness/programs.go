package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var mainPackages = []string{
	"./controld/cmd/skein-controld", "./agent/cmd/skein-agent", "./cli/cmd/skein", "./sandbox/cmd/skein-sandbox",
}

// buildDir is made and removed by Main.
var buildDir string

// Main runs a package's tests and removes the programs built for them. Call it
// from TestMain.
func Main(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "skein-bin-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run() // the test binary exits with its result
}

// BinDir returns the folder of the four programs: SKEIN_BIN_DIR, or else a build
// that is made once for the test binary.
func BinDir(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv("SKEIN_BIN_DIR"); dir != "" {
		for _, program := range mainPackages { // go test forgets a cached pass when a file that the test looked at changes.
			_, _ = os.Stat(filepath.Join(dir, filepath.Base(program)))
		}
		return dir
	}
	if buildDir == "" {
		t.Fatal("this package needs: func TestMain(m *testing.M) { harness.Main(m) }")
	}
	if err := build(); err != nil {
		t.Fatal(err)
	}
	return buildDir
}

// Root returns the top folder of the repository.
func Root(t testing.TB) string {
	t.Helper()
	root, err := moduleRoot()
	if err != nil {
		t.Fatal(err)
	}
	return root
}

var moduleRoot = sync.OnceValues(func() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(goMod))), err
})

var build = sync.OnceValue(func() error {
	root, err := moduleRoot()
	if err != nil {
		return err
	}
	// go test caches a pass until a file that the test looked at changes. It
	// cannot see what the compiler reads, so look at the sources here.
	for _, dir := range []string{"agent", "cli", "controld", "internal", "pkg", "sandbox"} {
		if err := filepath.WalkDir(filepath.Join(root, dir), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return err
		}
	}
	cmd := exec.Command("go", append([]string{"build", "-ldflags=-s -w", "-o", buildDir + "/"}, mainPackages...)...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, out)
	}
	return nil
})
